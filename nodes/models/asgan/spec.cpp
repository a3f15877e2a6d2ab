#include "nodes/models/asgan/spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "nodes/models/asgan/common.h"

namespace flowrun::asgan {
namespace {

constexpr std::int64_t most_layers = 64;

Literal published_layers() {
  return Literal::List{Literal::List{1024, 3, 6, 5}, Literal::List{768, 3, 12, 4},
                       Literal::List{512, 3, 24, 3}, Literal::List{512, 3, 48, 2}};
}

void check_lengths(const Options& options, const std::vector<LayerShape>& layers,
                   const ReportError& report_error) {
  const auto jump = std::ranges::adjacent_find(layers, [](const auto& one, const auto& next) {
    return next.frames != one.frames && next.frames != 2 * one.frames;
  });
  if (jump != layers.end()) {
    report_error(
        "layers",
        fmt::format("a layer of {} frames follows one of {}", jump[1].frames, jump->frames),
        fmt::format("a layer keeps the length or doubles it: give it {} or {} frames", jump->frames,
                    2 * jump->frames));
  } else if (layers.back().frames != options.integer("frames")) {
    report_error("frames",
                 fmt::format("frames = {}, but the last layer has {}", options.integer("frames"),
                             layers.back().frames),
                 fmt::format("use frames = {}, or `layers` whose lengths double up to {}",
                             layers.back().frames, options.integer("frames")));
  }
  if (options.text("fourier") == "sg3" && layers.front().frames == 8) {
    report_error("layers", "sg3 features divide by zero when the first layer has 8 frames",
                 R"(start at another length, such as 4 or 16, or use fourier = "plain")");
  }
}

void check_generator(const Options& options, const std::vector<std::string>& /*wires*/,
                     const ReportError& report_error) {
  const std::vector<LayerShape> layers = read_layer_shapes(options);
  if (layers.empty()) {
    report_error(
        "layers", fmt::format("{} is no list of layers", options.literal("layers").brief()),
        fmt::format("give [channels, kernel, frames] for each, with a count after them to "
                    "repeat it: up to {} layers, {} channels, an odd kernel below 64, and 2 "
                    "to {} frames",
                    most_layers, most_channels, most_frames));
    return;
  }
  check_lengths(options, layers, report_error);
  if (options.integer("critical_layers") >= std::ssize(layers)) {
    report_error(
        "critical_layers",
        fmt::format("critical_layers = {} leaves none of the {} layers to raise the cutoff",
                    options.integer("critical_layers"), layers.size()),
        fmt::format("use at most {}, or add layers", layers.size() - 1));
  }
}

void check_discriminator(const Options& options, const std::vector<std::string>& /*wires*/,
                         const ReportError& report_error) {
  if (options.integer("kernel") % 2 == 0) {
    report_error("kernel", fmt::format("kernel = {} is even", options.integer("kernel")),
                 fmt::format("use {}", options.integer("kernel") + 1));
  }
  const std::vector<std::int64_t> stages = options.integers("stages");
  if (stages.empty() || stages.size() > 10 || stages == std::vector<std::int64_t>{1}) {
    report_error("stages",
                 fmt::format("stages = {} must give at least one block, in up to 10 stages",
                             options.literal("stages").brief()),
                 "write, for example, stages = [3, 3, 3, 3]");
  }
}

}  // namespace

ModelSpec generator_spec() {
  using enum OptionKind;
  constexpr Range width = between(1, most_channels);
  constexpr Range cutoff = {.min = 0, .max = 1, .above_min = true};
  const PortSpec z{"z", "Noise, [batch, z_size]"};
  const PortSpec w{"w", "The style, [batch, w_size]"};
  const PortSpec features{"features", "[batch, frames, feature_size]"};
  const PortSpec hidden{"hidden", "A list of the Fourier features and each layer's result"};
  return {
      .type = "asgan_generator",
      .help = "ASGAN's alias-free style generator, which turns noise into frames of features",
      .options = options_with(
          {{"feature_kind", text,
            "A word for what the frames are. It goes with the weights, for the graph to read", ""},
           {"z_size", integer, "The width of the noise", 512, width},
           {"w_size", integer, "The width of the style", 512, width},
           {"mapping_layers", integer, "Hidden layers from noise to style", 1, between(1, 32)},
           {"mapping_lr_scale", number, "With `equalized`, slows the mapping network down", 0.01,
            above(0)},
           {.name = "fourier",
            .kind = text,
            .help = "The input waves: the style shifts them, or as in StyleGAN3 also turns them",
            .default_value = "sg3",
            .choices = {"sg3", "plain"}},
           {"fourier_size", integer, "The number of input waves", 512, width},
           {"fourier_spread", number, "The deviation of plain waves' frequencies", 0.1, above(0)},
           {"layers", any, "[channels, kernel, frames] for each; a fourth number repeats it",
            published_layers()},
           {"magnitude_rate", number, "How fast the running size of each layer's input follows it",
            0.001, between(0, 1)},
           {"first_cutoff", number,
            "The first layer's low-pass filter cuts off at this share of the Nyquist frequency",
            0.125, cutoff},
           {"last_cutoff", number, "The last layers' filters cut off at this share", 0.45, cutoff},
           {"critical_layers", integer, "How many layers have the last cutoff", 2, at_least(0)}}),
      .methods = {{"forward", "Noise to features", {z}, per_item({features, w, hidden})},
                  {"map", "Noise to a style", {z}, per_item({w})},
                  {"synthesize",
                   "A style to features",
                   {{"w",
                     "[batch, w_size], or [batch, layers + 2, w_size] with one each for the "
                     "waves, the layers and the head"}},
                   per_item({features, hidden})}},
      .check = check_generator,
      .collective = true};
}

std::vector<LayerShape> read_layer_shapes(const Options& options) {
  const Literal& written = options.literal("layers");
  if (!written.is<Literal::List>()) return {};
  std::vector<LayerShape> layers;
  for (const Literal& layer : written.as<Literal::List>()) {
    if (!layer.is<Literal::List>()) return {};
    std::vector<std::int64_t> sizes;
    for (const Literal& size : layer.as<Literal::List>())
      sizes.push_back(size.is<std::int64_t>() ? size.as<std::int64_t>() : 0);
    if (sizes.size() == 3) sizes.push_back(1);
    if (sizes.size() != 4 || std::ranges::min(sizes) < 1 || sizes[0] > most_channels ||
        sizes[1] % 2 == 0 || sizes[1] > 64 || sizes[2] < 2 || sizes[2] > most_frames ||
        sizes[3] > most_layers - std::ssize(layers)) {
      return {};
    }
    layers.insert(layers.end(), sizes[3], {sizes[0], sizes[1], sizes[2]});
  }
  return layers;
}

std::vector<double> layer_cutoffs(const Options& options) {
  const std::int64_t layers = std::ssize(read_layer_shapes(options));
  const auto rising = static_cast<double>(layers - options.integer("critical_layers"));
  const double first = options.number("first_cutoff");
  std::vector<double> cutoffs;
  for (std::int64_t layer = 0; layer <= layers; ++layer) {
    cutoffs.push_back(first * std::pow(options.number("last_cutoff") / first,
                                       std::min(1.0, static_cast<double>(layer) / rising)));
  }
  return cutoffs;
}

ModelSpec discriminator_spec() {
  using enum OptionKind;
  return {
      .type = "asgan_discriminator",
      .help = "ASGAN's discriminator, a residual network over frames of features",
      .options = options_with(
          {{"width", integer, "The hidden layers are this wide", 512, between(1, most_channels)},
           {"kernel", integer, "The convolutions have this kernel size", 5, between(1, 63)},
           {"stages", integers,
            "How many signals have each length, the input included; each stage halves it",
            Literal::List{3, 3, 3, 3}, between(1, 16)},
           {"group", integer, "Items whose spread it sees; a larger batch must be a multiple", 4,
            at_least(1)}}),
      .methods = {{"forward",
                   "Judges a batch",
                   {{"features", "[batch, frames, feature_size]"}},
                   per_item({{"logits", "[batch, 1]"},
                             {"hidden", "A list of each block's result, then the head's input"}})}},
      .check = check_discriminator,
      .collective = true};
}

}  // namespace flowrun::asgan
