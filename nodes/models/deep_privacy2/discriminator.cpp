#include <ATen/ATen.h>

#include "nodes/layers/batch_deviation.h"
#include "nodes/models/deep_privacy2/blocks.h"
#include "nodes/models/option_specs.h"
#include "runtime/registry.h"

namespace flowrun::deep_privacy2 {
namespace {

class Discriminator : public Model {
 public:
  static ModelSpec spec() {
    return {.type = "deep_privacy2_discriminator",
            .help =
                "DeepPrivacy2's residual discriminator. It compares items in groups of four, so a "
                "larger batch must be a multiple of 4.",
            .options = Pyramid::options_with(
                80, 4,
                {shape_option("linear_skip", OptionKind::flag, "No activation on the blocks' skips",
                              false, {})}),
            .methods = {{"forward",
                         "Judges a filling",
                         condition_ports({{"image", "[batch, 3, height, width]"}}),
                         {{"score", "[batch, 1]; higher for a real image"}}}},
            .check = [](const Options& options, const auto& /*wires*/, const ReportError& report_error) {
              Pyramid::check(options, report_error);
            }};
  }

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
               {deepest_, deepest_ * (pyramid_.height >> (pyramid_.levels - 1)) *
                              (pyramid_.width >> (pyramid_.levels - 1))},
               {}),
        score_(root_ / "output_layer" / "out", {1, deepest_}, {}) {}

  void call(MethodCall& call) override {
    constexpr std::int64_t group_size = 4;
    Tensor signal = pyramid_.joined_inputs(call.ports);
    for (const Conv& conv : entry_) signal = conv(signal);
    for (const ResidualBlock& block : blocks_) signal = block(signal);
    signal = last_conv_(with_batch_deviation(signal, group_size));
    call.ports.out("score", score_.linear(activated(dense_.linear(signal.flatten(1)))));
  }

 private:
  Scope root_;
  Pyramid pyramid_;
  std::int64_t deepest_;
  std::vector<Conv> entry_;
  std::vector<ResidualBlock> blocks_;
  Conv last_conv_;
  EqualizedWeights dense_;
  EqualizedWeights score_;
};

const Register<Discriminator> discriminator_type;

}  // namespace
}  // namespace flowrun::deep_privacy2
