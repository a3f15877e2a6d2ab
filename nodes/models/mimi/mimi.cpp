#include <ATen/ATen.h>
#include <c10/util/accumulate.h>

#include "nodes/layers/rotary_transformer.h"
#include "nodes/models/audio_input.h"
#include "nodes/models/encodec/seanet.h"
#include "nodes/models/mimi/split_quantizer.h"
#include "nodes/models/plain_codec.h"
#include "runtime/registry.h"

namespace flowrun::mimi {
namespace {

/// The transformers' frames in one frame of codes.
constexpr std::int64_t pooling = 2;

std::vector<OptionSpec> mimi_options() {
  using enum OptionKind;
  std::vector<OptionSpec> options = {
      model_rate_option(24'000),
      model_channels_option(),
      {"ratios", integers, "The decoder's strides; a frame has twice their product in samples",
       Literal::List{8, 6, 5, 4}, between(1, 64)},
      {"filters", integer, "The outermost layers' width; each ratio doubles it", 64,
       between(2, 1024)},
      {"weight_norm", flag,
       "The convolutions have weight norm, which released weights have folded in", true},
      {"width", integer, "The width of the latent and of the transformers", 512, between(2, 8192)},
      {"layers", integer, "The blocks in each of the two transformers", 8, between(0, 64)},
      {"heads", integer, "Each block has this many attention heads", 8, between(1, 1024)},
      {"inner_width", integer, "The feed-forward layers are this wide", 2048, between(1, 32768)},
      {"window", integer, "The frames that attention sees, at twice the codes' frame rate", 250,
       between(1, 65536)},
      {"rope_base", number, "The base of the rotary positions", 10'000.0, above(1)},
      {"eps", number, "The transformers' norms add this to the variance", 1e-5, above(0)},
      {"codebooks", integer, "The codebooks, of which the first is the semantic one", 32,
       between(2, 256)},
      {"codebook_size", integer, "Entries in each codebook", 2048, between(2, 65536)},
      {"codebook_width", integer, "The dimensions in which codes are looked up", 256,
       between(1, 4096)}};
  for (OptionSpec& option : options) option.of_weights = true;
  options.insert(
      options.end(),
      {{"dropout", flag, "Each training step draws its number of acoustic codebooks", true},
       {"bypass", number, "The chance that a training item passes a quantizer unchanged", 0.5,
        between(0, 1)},
       {"codebooks_learn", flag, "False keeps the codebooks as they are, also in training", true},
       {"codebook_decay", number, "The codebooks learn by moving averages with this decay", 0.99,
        between(0, 1)},
       {"revive_below", number,
        "Replaces entries used less than this share of the mean usage; 0 replaces none", 0.1,
        between(0, 0.9)}});
  return options;
}

CodecFacts mimi_facts(const Options& options) {
  const std::vector<std::int64_t> ratios = options.integers("ratios");
  const std::int64_t hop =
      ratios.size() > most_ratios ? 1 : pooling * c10::multiply_integers(ratios);
  return PlainCodec::facts_with(options, hop, options.integer("width"));
}

SeanetSettings mimi_seanet(const Options& options) {
  return {.channels = options.integer("channels"),
          .filters = options.integer("filters"),
          .latent = options.integer("width"),
          .ratios = options.integers("ratios"),
          .residual_layers = 1,
          .kernel_size = 7,
          .last_kernel_size = 3,
          .residual_kernel_size = 3,
          .dilation_growth = 2,
          .compress = 2,
          .causal = true,
          .norm = options.flag("weight_norm") ? SeanetSettings::Norm::weight
                                              : SeanetSettings::Norm::none,
          .unit_gain = true,
          .numbers_lstm = false};
}

void add_transformer(Sequential& network, const Scope& scope, const Options& options) {
  const RotaryTransformer::Settings block{
      .attention = {options.integer("width"), options.integer("heads"), options.integer("window"),
                    options.number("rope_base")},
      .inner_width = options.integer("inner_width"),
      .eps = options.number("eps")};
  for (std::int64_t layer = 0; layer < options.integer("layers"); ++layer)
    network.add(RotaryTransformer(scope / "layers" / layer, block));
}

class Mimi : public PlainCodec {
 public:
  static ModelSpec spec() {
    ModelSpec spec = completed(
        {.type = "mimi",
         .help = "The causal Mimi codec: convolutions and transformers around a semantic and an "
                 "acoustic quantizer",
         .options = mimi_options(),
         .check =
             [](const Options& options, const auto& /*wires*/, const ReportError& report_error) {
               check_ratios(options, "filters", report_error);
               RotaryTransformer::check_heads(options, options.integer("width"), report_error);
             },
         .collective = true,
         .identified_by = "quantizer.semantic_residual_vector_quantizer.layers.0._codebook.embed"},
        mimi_facts);
    spec.methods.front().outputs.push_back(
        spread_as(Spread::items,
                  {"semantic", "The first codebook's part of the latent, [batch, width, frames]"}));
    return spec;
  }

  Mimi(const Options& options, const Random& random)
      : PlainCodec(mimi_facts(options)),
        drops_(options.flag("dropout")),
        learns_(options.flag("codebooks_learn")),
        bypass_(options.number("bypass")),
        quantizer_(Scope(*this, random) / "quantizer", facts().latent,
                   {facts().codebooks,
                    {.size = facts().codebook_size,
                     .width = options.integer("codebook_width"),
                     .decay = options.number("codebook_decay"),
                     .kmeans_iterations = 50,
                     .revive_below = options.number("revive_below")}}) {
    const Scope scope(*this, random);
    const std::int64_t width = facts().latent;
    encoder().add(seanet_encoder(scope / "encoder", mimi_seanet(options)));
    add_transformer(encoder(), scope / "encoder_transformer", options);
    encoder().add(Conv1d(scope / "downsample" / "conv",
                         {.in = width,
                          .out = width,
                          .kernel = 2 * pooling,
                          .stride = pooling,
                          .padding = {.left = pooling, .mode = Padding::Mode::edge},
                          .whole_frames = true,
                          .weights = {.bias = false}}));
    decoder().add(ConvTranspose1d(scope / "upsample" / "conv", {.in = width,
                                                                .out = width,
                                                                .kernel = 2 * pooling,
                                                                .stride = pooling,
                                                                .groups = width,
                                                                .cut = {.right = pooling},
                                                                .weights = {.bias = false}}));
    add_transformer(decoder(), scope / "decoder_transformer", options);
    decoder().add(seanet_decoder(scope / "decoder", mimi_seanet(options)));
  }

 private:
  Quantized quantize(const Value& latent, std::optional<std::int64_t> stages,
                     MethodCall& call) override {
    if (!stages && call.training && drops_) stages = 2 + call.random.below(facts().codebooks - 1);
    const SplitQuantizer::Result result = quantizer_.quantize(
        latent,
        {stages.value_or(facts().codebooks), call.training && learns_, call.training ? bypass_ : 0},
        call);
    if (call.method == "forward") call.ports.out("semantic", latent.with(result.semantic));
    return result.all;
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

  bool drops_;
  bool learns_;
  double bypass_;
  SplitQuantizer quantizer_;
};

const Register<Mimi> mimi_type;

}  // namespace
}  // namespace flowrun::mimi
