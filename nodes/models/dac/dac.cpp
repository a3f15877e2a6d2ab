#include <ATen/ATen.h>
#include <c10/util/accumulate.h>
#include <fmt/format.h>

#include "nodes/layers/factorized_quantizer.h"
#include "nodes/models/audio_input.h"
#include "nodes/models/dac/networks.h"
#include "nodes/models/plain_codec.h"
#include "runtime/registry.h"

namespace flowrun::dac {
namespace {

std::vector<OptionSpec> dac_options() {
  using enum OptionKind;
  std::vector<OptionSpec> options = {
      model_rate_option(44'100),
      model_channels_option(),
      {"ratios", integers, "The encoder's strides; their product is the samples in a frame",
       Literal::List{2, 4, 8, 8}, between(2, 64)},
      {"encoder_width", integer, "The encoder's first width; each ratio doubles it", 64,
       between(1, 1024)},
      {"decoder_width", integer, "The decoder's first width; each ratio halves it", 1536,
       between(1, 8192)},
      {.name = "latent",
       .kind = integer,
       .help = "The width of the latent; the encoder's last when left out",
       .range = between(1, 8192),
       .optional = true},
      {"codebooks", integer, "The stages of the quantizer", 9, between(1, 256)},
      {"codebook_size", integer, "Entries in each codebook", 1024, between(2, 65536)},
      {"codebook_width", integer, "The dimensions in which codes are looked up", 8,
       between(1, 1024)}};
  for (OptionSpec& option : options) option.of_weights = true;
  options.insert(
      options.end(),
      {{"dropout", number,
        "The share of a training batch whose items each draw their number of codebooks", 0.5,
        between(0, 1)},
       {"commitment_weight", number,
        "The weight, in `commitment`, of the loss that draws the latent to its codes", 0.25,
        at_least(0)},
       {"codebook_weight", number,
        "The weight, in `commitment`, of the loss that trains the codebooks", 1.0, at_least(0)}});
  return options;
}

void check_dac(const Options& options, const std::vector<std::string>& /*wires*/,
               const ReportError& report_error) {
  if (!check_ratios(options, "encoder_width", report_error)) return;
  const std::size_t levels = options.integers("ratios").size();
  if (options.integer("decoder_width") >> levels == 0) {
    report_error("decoder_width",
                 fmt::format("decoder_width = {} cannot be halved {} times",
                             options.integer("decoder_width"), levels),
                 fmt::format("use {} or more", 1 << levels));
  }
}

CodecFacts dac_facts(const Options& options) {
  const std::vector<std::int64_t> ratios = options.integers("ratios");
  if (ratios.size() > most_ratios) return PlainCodec::facts_with(options, 1, 1);
  return PlainCodec::facts_with(options, c10::multiply_integers(ratios),
                                options.has("latent")
                                    ? options.integer("latent")
                                    : options.integer("encoder_width") << ratios.size());
}

class Dac : public PlainCodec {
 public:
  static ModelSpec spec() {
    return completed(
        {.type = "dac",
         .help = "The Descript Audio Codec: Snake convolutions around factorised codebooks",
         .options = dac_options(),
         .check = check_dac,
         .identified_by = "quantizer.quantizers.0.codebook.weight"},
        dac_facts);
  }

  Dac(const Options& options, const Random& random)
      : PlainCodec(dac_facts(options)),
        dropout_(options.number("dropout")),
        quantizer_(Scope(*this, random) / "quantizer",
                   {facts().latent, facts().codebooks, facts().codebook_size,
                    options.integer("codebook_width"), options.number("commitment_weight"),
                    options.number("codebook_weight")}) {
    encoder() = dac::encoder(Scope(*this, random) / "encoder", facts(), options.integers("ratios"),
                             options.integer("encoder_width"));
    decoder() = dac::decoder(Scope(*this, random) / "decoder", facts(), options.integers("ratios"),
                             options.integer("decoder_width"));
  }

 private:
  Quantized quantize(const Value& latent, std::optional<std::int64_t> stages,
                     MethodCall& call) override {
    const bool drops = call.training && !stages && dropout_ > 0;
    return quantizer_.quantize(latent, stages.value_or(facts().codebooks),
                               drops ? draw_counts(latent.tensor(), call) : Tensor());
  }

  /// The first items of the whole batch draw theirs, and the others use all codebooks.
  [[nodiscard]] Tensor draw_counts(const Tensor& latent, MethodCall& call) const {
    const std::int64_t items = latent.size(0);
    const auto drawing =
        static_cast<std::int64_t>(dropout_ * static_cast<double>(call.share.global_count(items)));
    const auto all = static_cast<double>(facts().codebooks);
    const Tensor drawn = call.random.uniform({items}, 0, all, latent.device()).floor() + 1;
    return drawn.masked_fill(call.share.row_indices(items, latent.device()) >= drawing, all);
  }

  [[nodiscard]] Tensor look_up(const Tensor& codes) const override {
    return quantizer_.decode(codes);
  }

  [[nodiscard]] OnnxValue quantize(const OnnxValue& latent, std::int64_t stages) const override {
    return quantizer_.encode(latent, stages);
  }

  [[nodiscard]] OnnxValue look_up(const OnnxValue& codes) const override {
    return quantizer_.decode(codes);
  }

  double dropout_;
  FactorizedQuantizer quantizer_;
};

const Register<Dac> dac_type;

}  // namespace
}  // namespace flowrun::dac
