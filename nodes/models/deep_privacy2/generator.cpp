#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "nodes/models/deep_privacy2/blocks.h"
#include "nodes/models/option_specs.h"
#include "nodes/models/shaped_input.h"
#include "runtime/batch_share.h"
#include "runtime/registry.h"

namespace flowrun::deep_privacy2 {
namespace {

void check_generator(const Options& options, const std::vector<std::string>& /*wires*/,
                     const ReportError& report_error) {
  if (!Pyramid::check(options, report_error)) return;
  const Pyramid pyramid(options);
  const std::int64_t unit = std::int64_t{1} << (pyramid.levels - 1);
  if (pyramid.height % unit == 0 && pyramid.width % unit == 0) return;
  report_error("size",
           fmt::format("with {} levels, both sides must be multiples of {}", pyramid.levels, unit),
           "change the size, or raise min_side");
}

class Generator : public Model {
 public:
  static ModelSpec spec() {
    using enum OptionKind;
    const PortSpec z{"z", "Noise [batch, z_size]"};
    const PortSpec w{"w", "The style [batch, w_size]"};
    const PortSpec image{"image", "The condition with its holes filled"};
    const PortSpec truncation =
        plain_input("truncation", "From 0 to 1: how far w strays from its average", true);
    const PortSpec track_w =
        plain_input("track_w", "When true in training, that average follows this batch", true);
    return {
        .type = "deep_privacy2_generator",
        .help = "DeepPrivacy2's style U-Net, which fills the holes of an image.",
        .options = Pyramid::options_with(
            64, 8,
            {shape_option("z_size", integer, "Of the noise", 512),
             shape_option("w_size", integer, "Of the style", 512),
             shape_option("legacy", flag,
                          "Activated skips and stronger U-Net links, as in the earliest weights",
                          false, {}),
             {"gradient_by_hole", flag,
              "Divides the output's gradient by its hole's share of the image", true}}),
        .methods =
            {{"forward", "Fills the holes", condition_ports({z, truncation, track_w}), {image, w}},
             {"map", "Only noise to style", {z, truncation, track_w}, {w}},
             {"synthesize", "Only style to image", condition_ports({w}), {image}}},
        .check = check_generator,
        .collective = true};
  }

  Generator(const Options& options, const Random& random)
      : root_(*this, random),
        pyramid_(options),
        by_hole_(options.flag("gradient_by_hole")),
        mapping_({{root_ / "style_net" / "fc0",
                   {options.integer("w_size"), options.integer("z_size")},
                   {.lr_scale = 0.01}},
                  {root_ / "style_net" / "fc1",
                   {options.integer("w_size"), options.integer("w_size")},
                   {.lr_scale = 0.01}}}),
        average_w_((root_ / "style_net").buffer("w_avg", at::zeros({options.integer("w_size")}))),
        from_rgb_(root_ / "from_rgb", 4 + pyramid_.extra_channels, pyramid_.width_at(0),
                  {.kernel = 1}),
        encoder_(pyramid_.down_path(root_ / "encoder", !options.flag("legacy"))),
        to_rgb_(root_ / "to_rgb", pyramid_.width_at(0), 3,
                {.kernel = 1, .activates = false, .clamp = pyramid_.clamp}) {
    const bool legacy = options.flag("legacy");
    for (std::int64_t block = 0; block < pyramid_.levels; ++block) {
      const std::int64_t level = pyramid_.levels - 1 - block;
      const std::int64_t in = pyramid_.width_at(level + 1);
      const ConvSettings settings{.resampling = level > 0 ? Resampling::up : Resampling::none,
                                  .gain = std::sqrt(1.0 / 3),
                                  .clamp = pyramid_.clamp,
                                  .normalizes = true,
                                  .style_width = average_w_.size(0)};
      decoder_.emplace_back(root_ / "decoder" / block, in, pyramid_.width_at(level), settings,
                            !legacy);
      if (block == 0) continue;
      links_.emplace_back(root_ / fmt::format("unet_block{}", block), in, in,
                          ConvSettings{.kernel = 1,
                                       .gain = std::sqrt(1.0 / (legacy ? 2 : 3)),
                                       .clamp = pyramid_.clamp,
                                       .normalizes = true});
    }
  }

  void call(MethodCall& call) override {
    Ports& ports = call.ports;
    const bool maps = call.method != "synthesize";
    const Tensor w =
        maps ? mapped(ports, call.training) : shaped_input(ports, "w", {-1, average_w_.size(0)});
    if (maps) ports.out("w", w);
    if (call.method != "map") ports.out("image", synthesized(ports, w));
  }

 private:
  Tensor mapped(const Ports& ports, bool training) {
    Tensor w = shaped_input(ports, "z", {-1, mapping_[0].stored_weight().size(1)});
    w = w * (w.square().mean(1, /*keepdim=*/true) + 1e-8).rsqrt();
    for (const EqualizedWeights& layer : mapping_) w = activated(layer.linear(w));
    w = w.to(at::kFloat);
    if (training && ports.in("track_w").truth())
      average_w_.lerp_(BatchShare::current().mean(w.detach().mean(0)), 0.002);
    const Value& truncation = ports.in("truncation");
    return truncation.absent() ? w : average_w_ + (w - average_w_) * truncation.number();
  }

  [[nodiscard]] Tensor synthesized(const Ports& ports, const Tensor& w) const {
    const Tensor input = pyramid_.joined_inputs(ports);
    Tensor signal = from_rgb_(input);
    std::vector<Tensor> encoded;
    for (const ResidualBlock& block : encoder_) encoded.push_back(signal = block(signal));
    for (std::size_t block = 0; block < decoder_.size(); ++block) {
      if (block > 0) signal = signal + links_[block - 1](encoded[encoded.size() - 1 - block]);
      signal = decoder_[block](signal, w);
    }
    return pasted(input.slice(1, 0, 3), input.slice(1, 3, 4), to_rgb_(signal), by_hole_);
  }

  Scope root_;
  Pyramid pyramid_;
  bool by_hole_;
  std::vector<EqualizedWeights> mapping_;
  Tensor average_w_;
  Conv from_rgb_;
  std::vector<ResidualBlock> encoder_;
  Conv to_rgb_;
  std::vector<ResidualBlock> decoder_;
  std::vector<Conv> links_;
};

const Register<Generator> generator_type;

}  // namespace
}  // namespace flowrun::deep_privacy2
