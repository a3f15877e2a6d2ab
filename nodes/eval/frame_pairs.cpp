#include "nodes/eval/frame_pairs.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "core/diagnostic.h"
#include "runtime/frame.h"
#include "runtime/ranks/values.h"

namespace flowrun {
namespace {

Tensor whole_input(const Call& call, const char* port) {
  const Value detached = call.in(port).map([](const Tensor& tensor) { return tensor.detach(); });
  return whole_batch(detached, call.frame().share).tensor();
}

}  // namespace

NodeSpec comparing_frames(NodeSpec spec) {
  spec.inputs = {
      {.name = "real", .help = "[..., features]", .gradient = Gradient::stops},
      {.name = "fake", .help = "[..., features], of any number", .gradient = Gradient::stops},
      {.name = "lengths",
       .help = "For `real` [batch, frames, features]: each item's frames before its padding",
       .optional = true,
       .gradient = Gradient::stops}};
  spec.placement = Placement::step;
  spec.collective = true;
  return spec;
}

FramePair frames_of(const Call& call) {
  Tensor real = whole_input(call, "real").to(at::kFloat);
  const Tensor fake = whole_input(call, "fake").to(at::kFloat);
  if (real.dim() < 2 || fake.dim() < 2 || real.size(-1) != fake.size(-1)) {
    throw InputError(
        "'real' and 'fake' must be [..., features] with equally many features; transpose them, or "
        "give the generator the data's feature size");
  }
  if (!call.in("lengths").absent()) {
    const Tensor lengths = whole_input(call, "lengths").to(real.device()).reshape({-1, 1});
    if (real.dim() != 3 || lengths.size(0) != real.size(0))
      throw InputError(
          "'lengths' needs 'real' [batch, frames, features], and a number for each item");
    real = real.index({at::arange(real.size(1), lengths.options()) < lengths});
  }
  return {real.flatten(0, -2), fake.flatten(0, -2)};
}

}  // namespace flowrun
