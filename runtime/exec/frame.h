#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/graph.h"
#include "runtime/batch_share.h"
#include "runtime/model.h"
#include "runtime/node.h"

namespace flowrun {

class Session;

/// One run through a flow: the whole of a training, or one evaluation.
struct Pass {
  Session* session = nullptr;
  const GraphFlow* flow = nullptr;
  std::int64_t epoch_steps = 1;
  std::function<std::int64_t(std::int64_t step)> epoch_of = {};
  std::optional<std::int64_t> steps;  ///< Unknown when only `until` ends the flow.
  bool training = false;
  bool evaluation = false;  ///< Run by another flow, without gradients.
  bool ranks_work_apart = false;
  ModelAliases aliases;
  std::set<std::string> bad_items;  ///< Digests of those met in the batches taken so far.
};

/// The values of one step, or of one item in the data lane.
class Frame {
 public:
  Frame(const Pass& pass, std::int64_t step);

  [[nodiscard]] const Pass& pass() const { return *pass_; }
  [[nodiscard]] Session& session() const { return *pass_->session; }
  [[nodiscard]] std::int64_t step() const { return step_; }
  [[nodiscard]] std::int64_t skipped_items() const { return std::ssize(pass_->bad_items); }
  /// The model that this pass uses under that name.
  [[nodiscard]] Model& model(const std::string& name) const;

  /// Absent when the node has not yielded it. Only this completes a sum over the ranks.
  [[nodiscard]] const Value& value(int node, int port) const;
  [[nodiscard]] const std::vector<Value>& values(int node) const { return nodes_[node].values; }
  [[nodiscard]] bool ran(int node) const { return nodes_[node].ran; }
  void set(int node, std::vector<Value> values, bool ran);

  int node = 0;                              ///< The one that is running.
  std::optional<Item> item;                  ///< In the data lane.
  std::vector<std::string> sources;          ///< The batch's items on all ranks, below it.
  BatchShare share;                          ///< This rank's part of them.
  Piece piece;                               ///< Of the batch's one item, below it.
  std::vector<std::string> warnings;         ///< Of an item; said when its batch is taken.
  std::vector<std::int64_t> updates_before;  ///< Each optimizer's count when the step began.
  std::vector<std::int64_t> rounds;          ///< Of the loops around the node, outermost first.
  mutable PendingSums sums;

 private:
  struct Result {
    std::vector<Value> values;
    bool ran = false;
  };

  const Pass* pass_;
  std::int64_t step_;
  std::vector<Result> nodes_;
};

Frame& frame_of(const Call& call);

}  // namespace flowrun
