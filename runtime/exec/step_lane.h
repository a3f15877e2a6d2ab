#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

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

  using Turn = std::function<void(Frame&)>;

  std::vector<Turn> turns_;  ///< One for each node, and for each loop of nodes.
  std::unique_ptr<Chain> chain_;
};

}  // namespace flowrun
