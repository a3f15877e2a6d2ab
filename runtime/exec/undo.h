#pragma once

#include <vector>

#include "runtime/value.h"

namespace flowrun {

/// Copies of the tensors that this step changed before its gradients were known to be finite.
class UndoLog {
 public:
  /// A `lasting` tensor is put back only if it has itself become non-finite.
  void remember(const Tensor& tensor, int node, bool lasting);
  /// The changes that these nodes made stand.
  void keep(const std::vector<int>& nodes);
  /// Tapes that hold the tensors stay usable, since another optimizer may yet pass through them.
  void undo();
  /// Ends a step. Changes that no update vouched for stand only if they are finite.
  void settle();

 private:
  struct Change {
    Tensor live;
    Tensor before;
    int node;
    bool lasting;
  };

  std::vector<Change> changes_;
  std::vector<Tensor> restored_;  ///< In this step, whose end tells autograd of it.
};

}  // namespace flowrun
