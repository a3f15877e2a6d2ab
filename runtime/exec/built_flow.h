#pragma once

#include <cstdint>
#include <vector>

#include "runtime/exec/built_node.h"

namespace flowrun {

/// The nodes of one flow, and how its data divides into epochs and batches.
class BuiltFlow {
 public:
  BuiltFlow(const GraphFlow& flow, Session& session);

  [[nodiscard]] const GraphFlow& declared() const { return *declared_; }
  [[nodiscard]] const std::vector<BuiltNode>& nodes() const { return nodes_; }
  /// Null for a flow without data.
  [[nodiscard]] const Source* source() const { return source_; }
  [[nodiscard]] std::int64_t batch_size() const { return batch_size_; }
  [[nodiscard]] double padding() const { return padding_; }
  [[nodiscard]] std::int64_t epoch_steps() const {
    return (slots_ + batch_size_ - 1) / batch_size_;
  }
  /// The items of a step's batch. They follow from the step alone, which is all a checkpoint needs.
  [[nodiscard]] std::vector<Item> items_of(std::int64_t step) const;

 private:
  void divide_data();

  const GraphFlow* declared_;
  std::vector<BuiltNode> nodes_;
  const Source* source_ = nullptr;
  std::int64_t batch_size_ = 1;
  double padding_ = 0;
  std::int64_t slots_ = 1;  // Items drawn in an epoch.
};

}  // namespace flowrun
