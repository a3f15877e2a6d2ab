#include "nodes/eval/frame_pairs.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "core/diagnostic.h"
#include "runtime/batch_share.h"
#include "runtime/node.h"
#include "runtime/transfer.h"

namespace flowrun {
namespace {

Value whole_input(const Call& call, const char* port) {
  const Value detached = call.in(port).map([](const Tensor& tensor) { return tensor.detach(); });
  return gather_batch(detached, call.batch_share());
}

/// [frames, features]. The frames are picked on the host, so that the step need not wait.
Tensor valid_frames(const Value& value) {
  const Tensor frames = value.tensor().to(at::kFloat);
  if (!value.padded()) return frames.flatten(0, -2);
  if (value.lengths().axis() == frames.dim() - 1)
    throw InputError("the last axis must hold the features, but it is time; transpose the input");
  std::vector<std::int64_t> shape = frames.sizes().vec();
  shape.back() = 1;
  const Tensor valid = value.lengths().mask(at::empty(shape)).expand(shape).flatten();
  return frames.flatten(0, -2).index_select(0,
                                            to_device(valid.nonzero().flatten(), frames.device()));
}

}  // namespace

NodeSpec comparing_frames(NodeSpec spec) {
  spec.inputs = {
      {.name = "real", .help = "[..., features]", .gradient = Gradient::stops},
      {.name = "fake", .help = "[..., features], of any number", .gradient = Gradient::stops},
      {.name = "lengths",
       .help =
           "For `real` [batch, frames, features]: each item's frames, in place of its own lengths",
       .optional = true,
       .gradient = Gradient::stops}};
  spec.placement = Placement::step;
  return spec;
}

FramePair frames_of(const Call& call) {
  const Value real_in = whole_input(call, "real");
  const Value fake_in = whole_input(call, "fake");
  const Tensor real = real_in.tensor();
  const Tensor fake = fake_in.tensor();
  if (real.dim() < 2 || fake.dim() < 2 || real.size(-1) != fake.size(-1)) {
    throw InputError(
        "'real' and 'fake' must be [..., features] with equally many features; transpose them, or "
        "give the generator the data's feature size");
  }
  if (call.in("lengths").absent()) return {valid_frames(real_in), valid_frames(fake_in)};
  const Tensor lengths = whole_input(call, "lengths").tensor().cpu().reshape({-1, 1, 1});
  if (real.dim() != 3 || lengths.size(0) != real.size(0))
    throw InputError(
        "'lengths' needs 'real' [batch, frames, features], and a number for each item");
  return {valid_frames(real_in.with_lengths({lengths.to(at::kLong), 1})), valid_frames(fake_in)};
}

}  // namespace flowrun
