#include "nodes/models/hifigan/spec.h"

#include <fmt/format.h>

#include <algorithm>

#include "nodes/models/audio_input.h"
#include "nodes/models/critic_parts.h"

namespace flowrun::hifigan {
namespace {

void check_vocoder(const Options& options, const std::vector<std::string>& /*wires*/,
                   const ReportError& report_error) {
  const std::vector<std::int64_t> ratios = options.integers("ratios");
  if (ratios.size() > 8) {
    report_error("ratios", "there are more than 8 ratios", "use fewer and larger ones");
  } else if (options.integer("width") >> ratios.size() == 0) {
    report_error("width",
                 fmt::format("width = {} cannot be halved {} times", options.integer("width"),
                             ratios.size()),
                 fmt::format("use {} or more", 1 << ratios.size()));
  }
  if (!std::ranges::equal(upsampling_kernels(options), ratios, std::greater_equal())) {
    report_error("kernels",
                 fmt::format("kernels = {} does not fit ratios = {}",
                             options.literal("kernels").str(), options.literal("ratios").str()),
                 "give one for each ratio and no smaller than it, or leave 'kernels' out");
  }
  const std::vector<std::int64_t> kernels = options.integers("block_kernels");
  if (kernels.empty() || std::ranges::any_of(kernels, [](auto size) { return size % 2 == 0; })) {
    report_error("block_kernels", "block_kernels must be one or more odd numbers",
                 "write, for example, block_kernels = [3, 7, 11]");
  }
}

ModelSpec judge_spec(ModelSpec spec) {
  return critic_spec(std::move(spec),
                     "A list of all networks' layers' outputs, the logits included");
}

void check_layer_count(const Options& options, std::size_t count, const ReportError& report_error) {
  if (options.integers("widths").size() == count) return;
  report_error(
      "widths",
      fmt::format("widths = {} does not have {} numbers", options.literal("widths").brief(), count),
      "give one for each hidden layer");
}

}  // namespace

ModelSpec vocoder_spec() {
  using enum OptionKind;
  ModelSpec spec = {
      .type = "hifigan",
      .help = "The HiFi-GAN vocoder, which turns frames of features into mono audio",
      .options = {model_rate_option(16'000),
                  {"feature_size", integer, "The numbers in a frame", 128, between(1, 8192)},
                  {"width", integer,
                   "The first layer is this wide, and each ratio halves the width", 512,
                   between(1, 8192)},
                  {"ratios", integers, "The strides; their product is the samples in a frame",
                   Literal::List{10, 4, 2, 2}, between(1, 64)},
                  {.name = "kernels",
                   .kind = integers,
                   .help = "The kernel for each ratio; twice the ratio when left out",
                   .range = between(1, 256),
                   .optional = true},
                  {"block_kernels", integers, "One residual block for each, after each ratio",
                   Literal::List{3, 7, 11}, between(1, 63)},
                  {"dilations", integers, "The units in a residual block have these dilations",
                   Literal::List{1, 3, 5}, between(1, 64)}},
      .methods = {{"forward",
                   "Makes audio",
                   {{"features", "[batch, feature_size, frames]"}},
                   per_item({audio_port({"audio", "[batch, 1, samples]"})}),
                   /*streams=*/true}},
      .check = check_vocoder};
  for (OptionSpec& option : spec.options) option.of_weights = true;
  return spec;
}

std::vector<std::int64_t> upsampling_kernels(const Options& options) {
  if (options.has("kernels")) return options.integers("kernels");
  std::vector<std::int64_t> kernels = options.integers("ratios");
  for (std::int64_t& kernel : kernels) kernel *= 2;
  return kernels;
}

ModelSpec multi_period_spec() {
  ModelSpec spec = judge_spec(
      {.type = "multi_period_discriminator",
       .help = "Judges audio with one network for each period, which sees every n-th sample",
       .options = {{"periods", OptionKind::integers, "The periods are in samples",
                    Literal::List{2, 3, 5, 7, 11}, between(1, 1024)},
                   {"widths", OptionKind::integers, "The five hidden layers have these widths",
                    Literal::List{32, 128, 512, 1024, 1024}, between(1, 8192)},
                   {"always_pad", OptionKind::flag,
                    "A length that the period divides gets a whole period more, as in DAC", false},
                   normalize_option(false),
                   omit_option("none")},
       .check = [](const Options& options, const auto& /*wires*/, const ReportError& report_error) {
         check_layer_count(options, period_layers, report_error);
         if (options.integers("periods").empty())
           report_error("periods", "'periods' is empty", "list at least one, such as [2]");
       }});
  // Its weights are large beside its signals, so one pass over real and generated audio pays.
  spec.methods.front().joins_calls = true;
  return spec;
}

ModelSpec multi_scale_spec() {
  return judge_spec(
      {.type = "multi_scale_discriminator",
       .help = "Judges audio with one network for each scale, which halves the rate",
       .options = {{"scales", OptionKind::integer,
                    "Networks; the first has spectral norm, the others weight norm", 3,
                    between(1, 8)},
                   {"widths", OptionKind::integers, "The seven hidden layers have these widths",
                    Literal::List{128, 128, 256, 512, 1024, 1024, 1024}, between(1, 8192)}},
       .check = [](const Options& options, const auto& /*wires*/, const ReportError& report_error) {
         check_layer_count(options, scale_layers, report_error);
       }});
}

}  // namespace flowrun::hifigan
