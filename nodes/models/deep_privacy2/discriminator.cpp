#include <ATen/ATen.h>

#include "nodes/layers/batch_deviation.h"
#include "nodes/models/deep_privacy2/blocks.h"
#include "nodes/models/deep_privacy2/spec.h"
#include "runtime/registry.h"

namespace flowrun::deep_privacy2 {
namespace {

class Discriminator : public Model {
 public:
  static ModelSpec spec() { return discriminator_spec(); }

  Discriminator(const Options& options, const Random& random)
      : root_(*this, random),
        pyramid_(options),
        deepest_(pyramid_.width_at(pyramid_.levels)),
        entry_({{root_ / "from_rgb" / "conv0",
                 7 + pyramid_.extra_channels,
                 pyramid_.base_width,
                 {.clamp = pyramid_.clamp}},
                {root_ / "from_rgb" / "conv1",
                 pyramid_.base_width,
                 pyramid_.base_width,
                 {.clamp = pyramid_.clamp}}}),
        blocks_(pyramid_.down_path(root_ / "layers", options.flag("linear_skip"))),
        last_conv_(root_ / "output_layer" / "conv", deepest_ + 1, deepest_,
                   {.clamp = pyramid_.clamp}),
        dense_(root_ / "output_layer" / "fc",
               deepest_ * (pyramid_.height >> (pyramid_.levels - 1)) *
                   (pyramid_.width >> (pyramid_.levels - 1)),
               deepest_, {.equalized = true}),
        score_(root_ / "output_layer" / "out", deepest_, 1, {.equalized = true}) {}

  void call(MethodCall& call) override {
    constexpr std::int64_t group_size = 4;
    Tensor signal = pyramid_.joined_inputs(call.ports);
    for (const Conv& conv : entry_) signal = conv(signal);
    for (const ResidualBlock& block : blocks_) signal = block(signal);
    signal = last_conv_(with_batch_deviation(signal, group_size, call.share));
    call.ports.out("score", score_(activated(dense_(signal.flatten(1)))));
  }

 private:
  Scope root_;
  Pyramid pyramid_;
  std::int64_t deepest_;
  std::vector<Conv> entry_;
  std::vector<ResidualBlock> blocks_;
  Conv last_conv_;
  Linear dense_;
  Linear score_;
};

const Register<Discriminator> discriminator_type;

}  // namespace
}  // namespace flowrun::deep_privacy2
