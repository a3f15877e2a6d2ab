#pragma once

#include <torch/csrc/autograd/function.h>

#include "runtime/batch_share.h"

namespace flowrun {

/// In which passes the ranks exchange numbers for a sum.
enum class Exchanged {
  both_ways,
  forward,   ///< The sum's gradient is the same on all ranks anyway.
  later,     ///< As `forward`, but the caller adds the ranks' results up in place.
  backward,  ///< Nothing is summed: a value that all ranks have meets the items of each.
};

/// The sum over the ranks of a tensor times each rank's `factor`, with a gradient.
Tensor taped_sum(const Tensor& own, const BatchShare& share, double factor, Exchanged exchanged);

/// Whether that node of a tape makes the ranks exchange gradients.
bool exchanges_gradients(const torch::autograd::Node& node);
/// Whether the backward pass that is under way has yet to run such a node.
bool is_still_to_run(const torch::autograd::Node& node);

}  // namespace flowrun
