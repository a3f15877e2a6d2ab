#include "nodes/models/deep_privacy2/blocks.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <numbers>

#include "nodes/layers/convolution.h"
#include "nodes/layers/fir.h"
#include "nodes/layers/instance_norm.h"
#include "nodes/models/option_specs.h"
#include "nodes/models/shaped_input.h"
#include "runtime/recompute.h"

namespace flowrun::deep_privacy2 {
namespace {

constexpr double leak = 0.2;

Tensor by_channel(const Tensor& values, const Tensor& like) {
  return values.to(like.dtype()).unsqueeze(-1).unsqueeze(-1);
}

ConvSettings changed(ConvSettings settings, Resampling kept, double gain) {
  if (settings.resampling != kept) settings.resampling = Resampling::none;
  settings.gain = gain;
  return settings;
}

}  // namespace

Tensor activated(const Tensor& signal) {
  return at::leaky_relu(signal, leak) * std::numbers::sqrt2;
}

Tensor convolve_resampling(const Tensor& input, const Tensor& weight, Resampling resampling,
                           const Tensor& bias, const PlanarFusion& fusion) {
  const std::int64_t reach = weight.size(3) / 2;
  if (resampling == Resampling::none)
    return convolve_2d(input, weight, bias, {.padding = {reach, reach}}, fusion);
  if (resampling == Resampling::down && reach == 0)
    return convolve_2d(binomial_halved(input), weight, bias, {}, fusion);
  if (resampling == Resampling::down)
    return convolve_2d(binomial_blur(input, 2, 2), weight, bias, {.stride = {2, 2}}, fusion);
  const double scale = fusion.weight_scale;
  const Tensor doubled =
      reach == 0
          ? binomial_doubled(convolve_2d(input, weight, {}, {}, {.weight_scale = scale}), 4)
          : binomial_blur(convolve_transposed_2d(input, weight.transpose(0, 1), 2, scale), 1, 1, 4);
  return fusion.leaky_slope ? at::leaky_relu(doubled, *fusion.leaky_slope) : doubled;
}

Tensor pasted(const Tensor& condition, const Tensor& mask, const Tensor& filling, bool by_hole) {
  const Tensor hole = 1 - mask.detach();
  Tensor values = filling.to(at::kFloat);
  if (by_hole && values.requires_grad()) {
    const Tensor share = hole.flatten(1).mean(1).clamp_min(1e-12).view({-1, 1, 1, 1});
    values = values.detach() + (values - values.detach()) / share;
  }
  return (condition * mask).detach() + hole * values;
}

Conv::Conv(const Scope& scope, std::int64_t in, std::int64_t out, const ConvSettings& settings)
    : settings_(settings),
      weights_(scope, {out, in, settings.kernel, settings.kernel}, out,
               {.bias = settings.bias, .equalized = true}),
      probe_(scope.probe()) {
  scope.describe({fmt::format("conv2d {0} -> {1}, kernel {2}x{2}", in, out, settings.kernel)});
  if (settings.style_width == 0) return;
  style_ = Style{{scope / "affine",
                  settings.style_width,
                  in,
                  {.equalized = true, .initial_bias = at::ones({in})}},
                 {scope / "affine_beta", settings.style_width, in, {.equalized = true}}};
}

Tensor Conv::operator()(const Tensor& signal, const Tensor& w) const {
  return probe_(run_block({signal, w}, [this](const auto& in) { return forward(in[0], in[1]); }));
}

Tensor Conv::forward(Tensor signal, const Tensor& w) const {
  if (style_)
    signal = at::addcmul(by_channel(style_->shift(w), signal), signal,
                         by_channel(style_->scale(w), signal));
  // A leaky ReLU commutes with the gain, which costs least on the weights.
  const double gain = settings_.gain * (settings_.activates ? std::numbers::sqrt2 : 1);
  const Tensor bias = settings_.bias ? weights_.bias() * gain : Tensor();
  const auto slope = settings_.activates ? std::optional(leak) : std::nullopt;
  const auto limit =
      settings_.clamp ? std::optional(*settings_.clamp * settings_.gain) : std::nullopt;
  const Tensor& weight = weights_.stored_weight();
  if (!settings_.normalizes)
    return convolve_resampling(signal, weight, settings_.resampling, bias,
                               {slope, limit, weights_.scale() * gain});
  return instance_norm(convolve_resampling(signal, weight, settings_.resampling, {},
                                           {.weight_scale = weights_.scale()}),
                       gain, bias, slope.value_or(1), limit);
}

ResidualBlock::ResidualBlock(const Scope& scope, std::int64_t in, std::int64_t out,
                             const ConvSettings& settings, bool linear_skip)
    : first_(scope / "conv0", in, out, changed(settings, Resampling::down, 1)),
      second_(scope / "conv1", out, out, changed(settings, Resampling::up, settings.gain)),
      skip_(scope / "skip", in, out,
            {.kernel = 1,
             .resampling = settings.resampling,
             .activates = !linear_skip,
             .gain = settings.gain,
             .bias = false}) {}

Tensor ResidualBlock::operator()(const Tensor& signal, const Tensor& w) const {
  return run_block({signal, w}, [this](const auto& in) {
    return skip_(in[0]) + second_(first_(in[0], in[1]), in[1]);
  });
}

Pyramid::Pyramid(const Options& options)
    : height(options.integers("size").front()),
      width(options.integers("size").back()),
      extra_channels(options.integer("extra_channels")),
      base_width(options.integer("width")),
      most_width(base_width * options.integer("max_multiplier")),
      clamp(options.number("clamp")) {
  for (std::int64_t side = 2 * options.integer("min_side"); side <= std::max(height, width);
       side *= 2)
    ++levels;
}

std::vector<OptionSpec> Pyramid::options_with(std::int64_t base_width, std::int64_t smallest,
                                              std::vector<OptionSpec> own) {
  using enum OptionKind;
  own.insert(
      own.begin(),
      {shape_option("size", integers, "The images have this [height, width]",
                    Literal::List{256, 256}, between(1, 8192)),
       shape_option("extra_channels", integer, "The input `extra` has this many channels", 0,
                    between(0, 4096)),
       shape_option("width", integer, "Channels at the full size", base_width, between(1, 4096)),
       shape_option("max_multiplier", integer,
                    "The channels double at each level, up to this factor", 8, between(1, 64)),
       shape_option("min_side", integer, "No level's longer side is below this", smallest),
       shape_option("clamp", number, "Limits the activations", 256, above(0))});
  return own;
}

bool Pyramid::check(const Options& options, const ReportError& report_error) {
  if (options.integers("size").size() != 2) {
    report_error("size", "size must be [height, width]", "give two numbers");
    return false;
  }
  const Pyramid pyramid(options);
  if (std::min(pyramid.height, pyramid.width) >> (pyramid.levels - 1) > 0) return true;
  report_error("size", fmt::format("the shorter side vanishes within {} levels", pyramid.levels),
               "raise min_side");
  return false;
}

std::int64_t Pyramid::width_at(std::int64_t level) const {
  return std::min(base_width << std::min(level, levels - 1), most_width);
}

std::vector<ResidualBlock> Pyramid::down_path(const Scope& scope, bool linear_skip) const {
  std::vector<ResidualBlock> blocks;
  for (std::int64_t level = 0; level < levels; ++level) {
    const ConvSettings settings{.resampling = level > 0 ? Resampling::down : Resampling::none,
                                .gain = 1 / std::numbers::sqrt2,
                                .clamp = clamp};
    blocks.emplace_back(scope / level, width_at(level), width_at(level + 1), settings, linear_skip);
  }
  return blocks;
}

Tensor Pyramid::joined_inputs(const Ports& ports) const {
  std::vector<Tensor> parts;
  const auto add = [&](const char* port, std::int64_t channels) {
    parts.push_back(
        shaped_input(ports, port, {parts.empty() ? -1 : parts[0].size(0), channels, height, width})
            .to(at::kFloat));
  };
  if (!ports.in("image").absent()) add("image", 3);
  add("condition", 3);
  add("mask", 1);
  if (extra_channels > 0) add("extra", extra_channels);
  return at::cat(parts, 1).contiguous(at::MemoryFormat::ChannelsLast);
}

std::vector<PortSpec> condition_ports(std::vector<PortSpec> own) {
  own.insert(
      own.end(),
      {plain_input("condition", "The image times its mask, [batch, 3, height, width]"),
       plain_input("mask", "[batch, 1, height, width]: 1 where the image is kept"),
       plain_input("extra", "With `extra_channels`: an embedding and its mask, or keypoint maps",
                   true)});
  return own;
}

}  // namespace flowrun::deep_privacy2
