#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "runtime/node.h"
#include "runtime/store/data_position.h"

namespace flowrun {

/// How a flow's items divide into epochs and batches. A batch follows from its step and from any
/// earlier position, which is all that a checkpoint needs.
class Epochs {
 public:
  Epochs() = default;
  Epochs(std::int64_t items, std::int64_t batch_size, Batcher::Remainder remainder)
      : items_(items), batch_size_(batch_size), remainder_(remainder) {}

  [[nodiscard]] std::int64_t batch_size() const { return batch_size_; }
  /// Of a whole epoch.
  [[nodiscard]] std::int64_t steps() const { return steps_from(0); }

  [[nodiscard]] Epochs resized(std::int64_t items, std::int64_t batch_size) const {
    return {items, std::max<std::int64_t>(1, batch_size), remainder_};
  }

  /// The position may be one that another batch size, or other data, led to.
  void go_on_from(const DataPosition& position) { from_ = position; }

  [[nodiscard]] DataPosition position_of(std::int64_t step) const;
  [[nodiscard]] std::vector<Item> items_of(std::int64_t step) const;

 private:
  /// One past the last slot of an epoch in which a batch begins at `slot`.
  [[nodiscard]] std::int64_t end_from(std::int64_t slot) const;
  [[nodiscard]] std::int64_t steps_from(std::int64_t slot) const;

  std::int64_t items_ = 1;
  std::int64_t batch_size_ = 1;
  Batcher::Remainder remainder_ = Batcher::Remainder::keep;
  DataPosition from_;
};

}  // namespace flowrun
