#include "nodes/models/encodec/settings.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

namespace flowrun {
namespace {

/// Rounds down, but not when only a rounding error keeps `value` below a whole number.
std::int64_t whole_part(double value) {
  return static_cast<std::int64_t>(std::min(value + 1e-6, 0x1p62));
}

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
  const std::int64_t length = whole_part(options.number("segment") * options.number("sample_rate"));
  const std::int64_t stride =
      whole_part((1 - options.number("overlap")) * static_cast<double>(length));
  return Segments{.length = length, .stride = std::max<std::int64_t>(1, stride)};
}

}  // namespace

EncodecSettings::EncodecSettings(const Options& options)
    : sample_rate(options.integer("sample_rate")),
      normalize(options.flag("normalize")),
      segments(read_segments(options)),
      seanet(read_seanet(options)),
      quantizer(read_quantizer(options)) {
  const std::vector<double> bandwidths = options.numbers("bandwidths");
  if (options.flag("quantize") && !bandwidths.empty()) {
    quantizer.codebooks = codebooks_within(bandwidths.back());
  }
}

std::int64_t EncodecSettings::hop() const { return c10::multiply_integers(seanet.ratios); }

double EncodecSettings::kbps_per_codebook() const {
  const double frame_rate =
      std::ceil(static_cast<double>(sample_rate) / static_cast<double>(hop()));
  return std::log2(quantizer.codebook.size) * frame_rate / 1000;
}

std::int64_t EncodecSettings::codebooks_within(double kbps) const {
  return kbps > 0 ? whole_part(kbps / kbps_per_codebook()) : 0;
}

}  // namespace flowrun
