#pragma once

#include <vector>

#include "runtime/value.h"

namespace flowrun {

/// Copies of the tensors that this step changed before its gradients were known to be finite.
class UndoLog {
 public:
  /// `lasting` tensors are put back only if they have themselves become non-finite.
  void remember(const std::vector<Tensor>& tensors, int node, bool lasting);
  /// The changes that these nodes made stand.
  void keep(const std::vector<int>& nodes);
  /// Tapes that hold the tensors stay usable, since another optimizer may yet pass through them.
  void undo();
  /// The same unless `finite`, a flag on the device that the host need not wait for.
  void undo_unless(const Tensor& finite);
  /// Ends a step. Changes that no update vouched for stand only if they are finite.
  void settle();

 private:
  struct Change {
    Tensor live;
    Tensor before;
    int node;
    bool lasting;
    std::int64_t version;
  };

  /// `unless` may be undefined.
  void restore(const Change& change, const Tensor& unless);

  std::vector<Change> changes_;
  std::vector<Tensor> restored_;  ///< In this step, whose end tells autograd of it.
};

}  // namespace flowrun
