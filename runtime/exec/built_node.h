#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/exec/frame.h"
#include "runtime/host/profile.h"
#include "runtime/node.h"

namespace flowrun {

/// A node of the file with its behaviour, and the rules for skipping that all nodes share. Any
/// failure but a BadItem or an IoError of an item leaves as a NodeError.
class BuiltNode {
 public:
  BuiltNode(const GraphFlow& flow, int index, Session& session);

  [[nodiscard]] const GraphNode& declared() const { return *declared_; }
  [[nodiscard]] const GraphFlow& flow() const { return *flow_; }
  [[nodiscard]] int index() const { return index_; }
  /// Null if the node is pruned.
  [[nodiscard]] Node* behaviour() const { return behaviour_.get(); }

  [[nodiscard]] Account& account() const { return *account_; }

  /// Runs or skips the node, and puts what it yields into the frame.
  void take_turn(Frame& frame) const;
  void start(Frame& frame) const;
  void finish(Frame& frame) const;

  /// Its `needs` ran and its `when` holds.
  [[nodiscard]] bool may_run(Frame& frame) const;
  /// The two halves of a turn, which `batch` takes apart: wires for each item, then one call.
  [[nodiscard]] std::vector<NamedValue> read_wires(Frame& frame) const;
  /// Only optional ones are absent.
  [[nodiscard]] bool are_enough(const std::vector<NamedValue>& inputs) const;
  void call(Frame& frame, std::vector<NamedValue> inputs, bool due) const;

  /// Lets other ranks know that this one's step is in this node.
  void report_activity(Session& session, std::int64_t step) const;

  /// Throws the exception being handled as a NodeError.
  [[noreturn]] void rethrow_named(const Frame& frame,
                                  const std::vector<NamedValue>& inputs = {}) const;

 private:
  template <class Work>
  auto naming_failures(Frame& frame, Work work, const std::vector<NamedValue>& inputs = {}) const;
  [[nodiscard]] bool allowed(const Frame& frame) const;
  [[nodiscard]] bool due(const Frame& frame) const;
  [[nodiscard]] Call make_call(Frame& frame, std::vector<NamedValue> inputs, bool due,
                               const BatchShare& share) const;
  /// Gathers those that need the whole batch, and takes out the one that tells whether to record a
  /// tape. Returns whether to record one.
  bool prepare_inputs(const Frame& frame, std::vector<NamedValue>& inputs) const;
  void yield_otherwise(Frame& frame) const;
  /// For drawings.
  void note_shapes(const std::vector<Value>& outputs) const;

  const GraphFlow* flow_;
  int index_;
  const GraphNode* declared_;
  Random random_;
  Account* account_;
  bool records_tape_;
  bool recomputes_ = false;
  std::unique_ptr<Node> behaviour_;
};

/// The flow's `steps` are done after `done` steps, or its `until` holds now.
bool flow_ends(const Pass& pass, std::int64_t done);

}  // namespace flowrun
