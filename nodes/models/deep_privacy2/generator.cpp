#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "nodes/models/deep_privacy2/blocks.h"
#include "nodes/models/deep_privacy2/spec.h"
#include "nodes/models/shaped_input.h"
#include "runtime/batch_share.h"
#include "runtime/registry.h"

namespace flowrun::deep_privacy2 {
namespace {

class Generator : public Model {
 public:
  static ModelSpec spec() { return generator_spec(); }

  Generator(const Options& options, const Random& random)
      : root_(*this, random),
        pyramid_(options),
        by_hole_(options.flag("gradient_by_hole")),
        mapping_({{root_ / "style_net" / "fc0",
                   options.integer("z_size"),
                   options.integer("w_size"),
                   {.equalized = true, .lr_scale = 0.01}},
                  {root_ / "style_net" / "fc1",
                   options.integer("w_size"),
                   options.integer("w_size"),
                   {.equalized = true, .lr_scale = 0.01}}}),
        average_w_((root_ / "style_net").buffer("w_avg", at::zeros({options.integer("w_size")}))),
        from_rgb_(root_ / "from_rgb", 4 + pyramid_.extra_channels, pyramid_.width_at(0),
                  {.kernel = 1}),
        encoder_(pyramid_.down_path(root_ / "encoder", !options.flag("activated_skips"))),
        to_rgb_(root_ / "to_rgb", pyramid_.width_at(0), 3,
                {.kernel = 1, .activates = false, .clamp = pyramid_.clamp}) {
    const bool activated_skips = options.flag("activated_skips");
    for (std::int64_t block = 0; block < pyramid_.levels; ++block) {
      const std::int64_t level = pyramid_.levels - 1 - block;
      const std::int64_t in = pyramid_.width_at(level + 1);
      const ConvSettings settings{.resampling = level > 0 ? Resampling::up : Resampling::none,
                                  .gain = std::sqrt(1.0 / 3),
                                  .clamp = pyramid_.clamp,
                                  .normalizes = true,
                                  .style_width = average_w_.size(0)};
      decoder_.emplace_back(root_ / "decoder" / block, in, pyramid_.width_at(level), settings,
                            !activated_skips);
      if (block == 0) continue;
      links_.emplace_back(root_ / fmt::format("unet_block{}", block), in, in,
                          ConvSettings{.kernel = 1,
                                       .gain = std::sqrt(1.0 / (activated_skips ? 2 : 3)),
                                       .clamp = pyramid_.clamp,
                                       .normalizes = true});
    }
  }

  void call(MethodCall& call) override {
    Ports& ports = call.ports;
    const bool maps = call.method != "synthesize";
    const Tensor w =
        maps ? mapped(ports, call) : shaped_input(ports, "w", {-1, average_w_.size(0)});
    if (maps) ports.out("w", w);
    if (call.method != "map") ports.out("image", synthesized(ports, w));
  }

 private:
  Tensor mapped(const Ports& ports, const LayerCall& call) {
    Tensor w = shaped_input(ports, "z", {-1, mapping_[0].in()});
    w = w * (w.square().mean(1, /*keepdim=*/true) + 1e-8).rsqrt();
    for (const Linear& layer : mapping_) w = activated(layer(w));
    w = w.to(at::kFloat);
    if (call.training && ports.in("track_w").truth())
      average_w_.lerp_(call.share->mean(w.detach().mean(0)), 0.002);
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
  std::vector<Linear> mapping_;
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
