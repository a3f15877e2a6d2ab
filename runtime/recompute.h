#pragma once

#include <functional>
#include <vector>

#include "runtime/model.h"

namespace flowrun {

/// A part of a model's pass. It may run again after the call has ended, so it must capture nothing
/// that is local to the call, and must get all tensors but the model's own as `inputs`.
using BlockFunction = std::function<Tensor(const std::vector<Tensor>& inputs)>;

/// Runs the block. Under `recompute` its tape is dropped, and the backward pass runs it again. A
/// block that changes a buffer, or sums over the ranks, keeps its tape.
Tensor run_block(const std::vector<Tensor>& inputs, const BlockFunction& block);

/// Makes the block that is running keep its tape: for a layer that reads buffers which a later call
/// may change.
void keep_tape();

/// While it lives, the blocks that this thread runs are recomputed.
class Recomputing {
 public:
  /// `model` is the one whose buffers the blocks may change, if there is one.
  explicit Recomputing(const Model* model = nullptr);
  Recomputing(const Recomputing&) = delete;
  Recomputing& operator=(const Recomputing&) = delete;
  ~Recomputing();

  /// Whether `run_block` would recompute now.
  static bool applies();

 private:
  friend Tensor run_block(const std::vector<Tensor>& inputs, const BlockFunction& block);

  /// Changes whenever a buffer does.
  [[nodiscard]] std::int64_t buffer_versions() const;

  const Model* model_;
};

}  // namespace flowrun
