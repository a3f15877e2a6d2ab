#include "nodes/models/encodec/settings.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

namespace flowrun {
namespace {

SeanetSettings::Norm read_seanet_norm(const std::string& name) {
  if (name == "weight_norm") return SeanetSettings::Norm::weight;
  return name == "time_group_norm" ? SeanetSettings::Norm::time_group : SeanetSettings::Norm::none;
}

SeanetSettings read_seanet(const Options& options) {
  return {.channels = options.integer("channels"),
          .filters = options.integer("filters"),
          .latent = options.integer("latent"),
          .ratios = options.integers("ratios"),
          .residual_layers = options.integer("residual_layers"),
          .lstm_layers = options.integer("lstm_layers"),
          .kernel_size = options.integer("kernel_size"),
          .last_kernel_size = options.integer("last_kernel_size"),
          .residual_kernel_size = options.integer("residual_kernel_size"),
          .dilation_growth = options.integer("dilation_growth"),
          .compress = options.integer("compress"),
          .conv_shortcut = options.flag("conv_shortcut"),
          .causal = options.flag("causal"),
          .trim_right = options.number("trim_right"),
          .norm = read_seanet_norm(options.text("norm")),
          .padding =
              options.text("padding") == "reflect" ? Padding::Mode::reflect : Padding::Mode::zeros,
          .unit_gain = options.text("init") == "unit_gain"};
}

QuantizerSettings read_quantizer(const Options& options) {
  return {.codebook = {.size = options.integer("codebook_size"),
                       .width = options.integer("latent"),
                       .decay = options.number("codebook_decay"),
                       .kmeans_iterations = options.integer("kmeans_iterations"),
                       .weigh_start = options.text("kmeans_start") == "counts",
                       .revive_below = options.number("revive_below")},
          .gradient_per_stage = options.text("straight_through") == "per_stage",
          .commit_first_stage_only = options.text("commitment_gradient") == "first_stage"};
}

std::optional<Segments> read_segments(const Options& options) {
  if (!options.has("segment")) return {};
  // Cut off exactly as other implementations do, rounding errors and all, or codes would not
  // travel.
  const auto length =
      static_cast<std::int64_t>(options.number("segment") * options.number("sample_rate"));
  const auto stride =
      static_cast<std::int64_t>((1 - options.number("overlap")) * static_cast<double>(length));
  return Segments{.length = length, .stride = std::max<std::int64_t>(1, stride)};
}

}  // namespace

EncodecSettings::EncodecSettings(const Options& options)
    : sample_rate(options.integer("sample_rate")),
      normalize(options.flag("normalize")),
      codebooks_learn(options.flag("codebooks_learn")),
      bandwidths(options.numbers("bandwidths")),
      segments(read_segments(options)),
      seanet(read_seanet(options)),
      quantizer(read_quantizer(options)) {
  if (options.text("networks") == "mel") {
    mel = {sample_rate,
           hop(),
           options.integer("mel_bands"),
           options.integer("mel_width"),
           options.integer("mel_blocks"),
           seanet.latent};
    seanet.causal = false;
  }
  if (options.flag("quantize") && !bandwidths.empty()) {
    quantizer.codebooks = options.has("codebooks") ? options.integer("codebooks")
                                                   : codebooks_within(bandwidths.back());
  }
}

std::int64_t EncodecSettings::hop() const { return c10::multiply_integers(seanet.ratios); }

std::int64_t EncodecSettings::frame_rate() const { return (sample_rate + hop() - 1) / hop(); }

double EncodecSettings::kbps_per_codebook() const {
  return std::log2(quantizer.codebook.size) * static_cast<double>(frame_rate()) / 1000;
}

std::int64_t EncodecSettings::codebooks_within(double kbps) const {
  // A bandwidth that came through float32 may lie just below the one that was meant.
  const double count = kbps / kbps_per_codebook() * (1 + 1e-6);
  return kbps > 0 ? static_cast<std::int64_t>(std::min(count, 0x1p62)) : 0;
}

Sequential EncodecSettings::encoder(const Scope& scope) const {
  return mel ? mel_encoder(scope, *mel) : seanet_encoder(scope, seanet);
}

Sequential EncodecSettings::decoder(const Scope& scope) const {
  return mel ? mel_decoder(scope, *mel) : seanet_decoder(scope, seanet);
}

}  // namespace flowrun
