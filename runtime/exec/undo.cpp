#include "runtime/exec/undo.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <utility>

namespace flowrun {

void UndoLog::remember(const std::vector<Tensor>& tensors, int node, bool lasting) {
  std::vector<Tensor> originals;
  std::vector<Tensor> copies;
  for (const Tensor& tensor : tensors) {
    // A lazy clone is copied only when the tensor is written, which moves the tensor's data. A GPU
    // copies quickly, and memory that LibTorch does not own cannot move.
    const bool lazy = tensor.is_cpu() && tensor.has_storage() && tensor.storage().resizable();
    const Tensor values = tensor.detach();
    changes_.push_back({tensor, lazy ? at::_lazy_clone(values) : at::empty_like(values), node,
                        lasting, tensor._version()});
    if (lazy) continue;
    originals.push_back(values);
    copies.push_back(changes_.back().before);
  }
  if (!copies.empty()) at::_foreach_copy_(copies, originals);
}

void UndoLog::keep(const std::vector<int>& nodes) {
  std::erase_if(changes_, [&](const Change& change) {
    return std::ranges::find(nodes, change.node) != nodes.end();
  });
}

void UndoLog::restore(const Change& change, const Tensor& unless) {
  const at::NoGradGuard no_grad;
  // A tensor that probably stays, and that nothing wrote, keeps its version and what is cached by
  // it.
  if ((!unless.defined() && !change.lasting) || change.live._version() != change.version)
    restored_.push_back(change.live);
  Tensor live = change.live.variable_data();
  Tensor stays = unless.defined() ? unless.to(live.device()) : Tensor();
  if (change.lasting)
    stays = stays.defined() ? stays | live.isfinite().all() : live.isfinite().all();
  if (stays.defined()) {
    at::where_out(live, stays, live, change.before);
  } else {
    live.copy_(change.before);
  }
}

void UndoLog::undo() {
  for (; !changes_.empty(); changes_.pop_back()) restore(changes_.back(), {});
}

void UndoLog::undo_unless(const Tensor& finite) {
  for (std::size_t index = changes_.size(); index-- > 0;) restore(changes_[index], finite);
}

void UndoLog::settle() {
  for (Change& change : changes_) change.lasting = true;
  undo();
  for (const Tensor& tensor : std::exchange(restored_, {}))
    tensor.unsafeGetTensorImpl()->bump_version();
}

}  // namespace flowrun
