#pragma once

#include <cstdint>
#include <memory>

#include "runtime/exec/batch_work.h"

namespace flowrun {

/// Prepares a flow's batches ahead of the step, and hands them over in order.
///
/// Each data node is a node of a TBB flow graph that any number of items pass through at once. A
/// new batch is begun only when the step takes one, so memory is bounded. Nodes that read
/// files are asynchronous nodes, so no worker waits.
class DataLane {
 public:
  /// A `serial` lane has no graph, and makes each batch when it is taken.
  DataLane(const BuiltFlow& flow, const Pass& pass, std::int64_t first_step, bool serial);
  ~DataLane();

  /// The next step's batch.
  Batch take();

 private:
  class Workers;

  const BuiltFlow* flow_;
  const Pass* pass_;
  std::int64_t next_step_;
  std::unique_ptr<Workers> workers_;
};

}  // namespace flowrun
