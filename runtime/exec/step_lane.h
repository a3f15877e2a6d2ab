#pragma once

#include <memory>
#include <span>

#include "runtime/exec/built_node.h"

namespace flowrun {

/// Runs the nodes below `batch` in file order, as a TBB flow graph that stays on the calling
/// thread. Autograd orders a backward pass by thread-local counters, so a tape that several
/// threads recorded would give other bits.
class StepLane {
 public:
  /// A `serial` lane has no graph, only a loop.
  StepLane(std::span<const BuiltNode> nodes, bool serial);
  ~StepLane();

  void run(Frame& frame);

 private:
  struct Chain;

  std::span<const BuiltNode> nodes_;
  std::unique_ptr<Chain> chain_;
};

}  // namespace flowrun
