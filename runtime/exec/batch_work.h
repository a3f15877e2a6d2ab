#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "runtime/exec/built_flow.h"
#include "runtime/transfer.h"

namespace flowrun {

struct BadItemRecord {
  std::string source;
  std::string reason;
  std::int64_t slot = 0;
};

/// The outputs of the first data node that gave an item a non-finite value.
struct NonFiniteOrigin {
  int node = 0;
  std::vector<Value> outputs;
};

/// What the data lane hands to a step.
struct Batch {
  Upload upload;                     ///< Of the `batch` node's outputs.
  std::vector<Value> outputs;        ///< The same, once the step has taken the batch.
  std::vector<std::string> sources;  ///< Empty if every item was dropped.
  std::vector<std::int64_t> slots;   ///< Of those items.
  BatchShare share;
  Piece piece;
  std::vector<BadItemRecord> bad_items;
  std::vector<std::string> warnings;
  std::optional<NonFiniteOrigin> non_finite;
  std::exception_ptr error;  ///< Raised only when a step takes the batch.
};

/// Whether so many bad items are more than the source allows. A very few always pass, so that one
/// odd file cannot stop a small set.
bool too_many_bad(const Source& source, std::size_t bad);

class BatchWork;

/// One slot of a batch on its way through the data nodes. Nothing here throws.
class ItemWork {
 public:
  ItemWork(BatchWork& batch, const Item& item);

  [[nodiscard]] BatchWork& batch() const { return *batch_; }
  void run_node(int node);
  /// After the last node. Returns true if the item was bad and a replacement must go through.
  bool needs_another_round();

 private:
  friend class BatchWork;

  void read_fields();
  void trace_non_finite();
  void retrying_io(const BuiltNode& node, const std::function<void()>& work);

  BatchWork* batch_;
  Frame frame_;
  Instant ready_since_ = now();
  bool bad_ = false;
  std::vector<BadItemRecord> bad_items_;
  std::exception_ptr error_;
  std::vector<NamedValue> fields_;
  std::optional<NonFiniteOrigin> non_finite_;
};

/// The work that makes this rank's part of one step's batch. Its items may be worked on by many
/// threads at once.
class BatchWork {
 public:
  BatchWork(const BuiltFlow& flow, const Pass& pass, std::int64_t step);
  BatchWork(const BuiltFlow& flow, const Pass& pass, std::int64_t step,
            const std::vector<Item>& items);

  [[nodiscard]] std::int64_t step() const { return step_; }
  [[nodiscard]] std::deque<ItemWork>& items() { return items_; }
  /// Counts one item as done, and returns true for the last.
  bool item_done() { return --unfinished_ == 0; }
  /// Runs the `batch` node over the finished items.
  Batch join();
  /// Does all of the above on the calling thread.
  Batch run_serially();

 private:
  friend class ItemWork;

  const BuiltFlow* flow_;
  const Pass* pass_;
  std::int64_t step_;
  std::deque<ItemWork> items_;
  std::atomic<std::size_t> unfinished_;
};

}  // namespace flowrun
