#include <ATen/ATen.h>
#include <fmt/format.h>

#include "runtime/registry.h"

namespace flowrun {
namespace {

struct Blend {
  Tensor inside;  ///< [batch, frames, 1]: which frames are replaced.
  Tensor values;
};

/// `draws` is [batch, 4]. Nothing here waits for the device.
Blend blend_of(const Tensor& real, const Tensor& fake, const Tensor& draws) {
  const std::int64_t frames = real.size(1);
  const auto draw = [&](std::int64_t which) { return draws.select(1, which).view({-1, 1, 1}); };
  const Tensor length = (draw(0) * ((frames / 2) + 1)).floor();
  const Tensor target = (draw(1) * (frames - length)).floor();
  const Tensor source = (draw(2) * (frames - length)).floor();
  const Tensor offsets = at::arange(frames, draws.options()).unsqueeze(1) - target;
  const Tensor from = (offsets + source).clamp(0, frames - 1).to(at::kLong).expand_as(fake);
  return {(offsets >= 0) & (offsets < length),
          at::lerp(real.detach(), fake.detach().gather(1, from), draw(3))};
}

class SegmentMixNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "segment_mix",
        .help =
            "Replaces a stretch of each real item, and then one of each fake item, by a blend "
            "of both. No gradient passes through those stretches.",
        .inputs = {{"real", "[batch, frames, features]"},
                   {"fake", "It has the shape of `real`"},
                   {.name = "draws",
                    .help = "[batch, 2, 4], from 0 up to 1: each stretch's length (up to half "
                            "the frames), place, place in `fake` and share of `fake`",
                    .optional = true,
                    .gradient = Gradient::stops}},
        .outputs = per_item({{"real", "The mixed real items"}, {"fake", "The mixed fake items"}}),
        .placement = Placement::step};
  }

  void run(Call& call) override {
    Tensor real = call.in("real").tensor();
    const Tensor fake = call.in("fake").tensor();
    if (real.dim() != 3 || real.sizes() != fake.sizes()) {
      throw InputError(
          "'real' and 'fake' must have one shape [batch, frames, features]; give the generator the "
          "data's frames and feature size");
    }
    const Tensor draws = call.in("draws").absent()
                             ? call.random().uniform({real.size(0), 2, 4}, 0, 1, real.device())
                             : call.in("draws").tensor().reshape({real.size(0), 2, 4});
    const Blend first = blend_of(real, fake, draws.select(1, 0));
    real = at::where(first.inside, first.values, real);
    const Blend second = blend_of(real, fake, draws.select(1, 1));
    call.out("real", Value(real).with_lengths(call.in("real").lengths()));
    call.out("fake", Value(at::where(second.inside, second.values, fake))
                         .with_lengths(call.in("fake").lengths()));
  }
};

const Register<SegmentMixNode> segment_mix_type;

}  // namespace
}  // namespace flowrun
