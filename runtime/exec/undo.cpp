#include "runtime/exec/undo.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <utility>

namespace flowrun {

void UndoLog::remember(const Tensor& tensor, int node, bool lasting) {
  // A lazy clone is copied only when the tensor is written, which moves the tensor's data. A GPU
  // copies quickly, and memory that LibTorch does not own cannot move.
  const bool lazy = tensor.is_cpu() && tensor.has_storage() && tensor.storage().resizable();
  const Tensor values = tensor.detach();
  changes_.push_back({tensor, lazy ? at::_lazy_clone(values) : values.clone(), node, lasting});
}

void UndoLog::keep(const std::vector<int>& nodes) {
  std::erase_if(changes_, [&](const Change& change) {
    return std::ranges::find(nodes, change.node) != nodes.end();
  });
}

void UndoLog::undo() {
  const at::NoGradGuard no_grad;
  for (; !changes_.empty(); changes_.pop_back()) {
    const Change& change = changes_.back();
    restored_.push_back(change.live);
    change.live.variable_data().copy_(
        change.lasting ? at::where(change.live.isfinite().all(), change.live, change.before)
                       : change.before);
  }
}

void UndoLog::settle() {
  for (Change& change : changes_) change.lasting = true;
  undo();
  for (const Tensor& tensor : std::exchange(restored_, {}))
    tensor.unsafeGetTensorImpl()->bump_version();
}

}  // namespace flowrun
