#include "nodes/models/wav2vec2/spec.h"

#include <fmt/format.h>

#include "nodes/models/audio_input.h"

namespace flowrun::wav2vec2 {
namespace {

void check_shape(const Options& options, const std::vector<std::string>& /*wires*/,
                 const ReportError& report_error) {
  const std::size_t convolutions = options.integers("conv_widths").size();
  if (convolutions == 0 || convolutions > 12 ||
      options.integers("conv_kernels").size() != convolutions ||
      options.integers("conv_strides").size() != convolutions) {
    report_error("conv_widths", "conv_widths, conv_kernels and conv_strides do not fit together",
                 "give each one number for each of 1 to 12 convolutions");
  }
  for (const char* parts : {"heads", "position_groups"}) {
    if (options.integer("width") % options.integer(parts) == 0) continue;
    report_error(parts,
                 fmt::format("{} = {} does not divide width = {}", parts, options.integer(parts),
                             options.integer("width")),
                 "use a number that does");
  }
  if (options.has("layer") && options.integer("layer") > options.integer("layers")) {
    report_error("layer",
                 fmt::format("layer = {}, but the model has only {}", options.integer("layer"),
                             options.integer("layers")),
                 fmt::format("use 0 to {}", options.integer("layers")));
  }
}

std::vector<OptionSpec> encoder_options() {
  using enum OptionKind;
  constexpr Range size = between(1, 16'384);
  std::vector<OptionSpec> options = {
      model_rate_option(16'000),
      {"normalize", flag, "Gives each item zero mean and unit variance, as some weights expect",
       false},
      {"conv_widths", integers, "The convolutions have these numbers of channels",
       Literal::List(7, 512), size},
      {"conv_kernels", integers, "The convolutions have these kernel sizes",
       Literal::List{10, 3, 3, 3, 3, 2, 2}, between(1, 1024)},
      {"conv_strides", integers, "The convolutions have these strides",
       Literal::List{5, 2, 2, 2, 2, 2, 2}, between(1, 16)},
      {"conv_bias", flag, "The convolutions have a bias", false},
      {.name = "conv_norm",
       .kind = text,
       .help = "Normalizes the first over time, or each over its channels",
       .default_value = "group",
       .choices = {"group", "layer"}},
      {"projection_norm", flag, "Normalizes their result", true},
      {"width", integer, "The transformer is this wide", 768, size},
      {"inner_width", integer, "The feed-forward layers are this wide", 3072, size},
      {"layers", integer, "The transformer has this many layers", 12, between(1, 128)},
      {"heads", integer, "Each layer has this many attention heads", 12, size},
      {"position_kernel", integer, "The positional convolution has this kernel size", 128, size},
      {"position_groups", integer, "The positional convolution has this many groups", 16, size},
      {"norm_first", flag, "Layers normalize their input instead of their result", false},
      {"eps", number, "The transformer's norms add this to the variance", 1e-5, above(0)}};
  for (OptionSpec& option : options) option.of_weights = true;
  options.insert(
      options.begin(),
      {{.name = "layer",
        .kind = integer,
        .help = "Yields the result of this many layers; the whole network's when left out",
        .range = at_least(0),
        .optional = true},
       {.name = "padding",
        .kind = text,
        .help = "The zeros after an item: none, or enough for a frame for each hop that it begins",
        .default_value = "none",
        .choices = {"none", "frames"}}});
  return options;
}

}  // namespace

ModelSpec encoder_spec() {
  return {
      .type = "wav2vec2",
      .help = "The speech encoder of wav2vec 2.0 and HuBERT, for weights from Hugging Face",
      .options = encoder_options(),
      .methods = {{"forward",
                   "Encodes each item as if it were alone, without its padding",
                   {audio_port({"audio", "[batch, 1, samples]"})},
                   per_item({{"features", "[batch, frames, width], with zeros after shorter items"},
                             {"frames", "[batch], on the host: each item's own"}})}},
      .check = check_shape,
      .audio_needs = [](const Options& options) {
        return AudioNeeds{.rate = options.integer("sample_rate"), .channels = 1};
      }};
}

}  // namespace flowrun::wav2vec2
