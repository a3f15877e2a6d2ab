#pragma once

#include <cstdint>
#include <vector>

#include "core/spec.h"
#include "runtime/value.h"

namespace flowrun {

class Ranks;

/// This rank's items of a step's batch, and sums over the whole batch. In a process that works
/// alone, each function returns its argument.
///
/// A rank that has no item stands in: it computes on a copy of the first, which counts for nothing,
/// so that it makes the same calls as the others. In a backward pass a rank holds its gradients
/// divided by `weight`, as if its items were the whole batch, and the optimizer takes their `mean`.
class BatchShare {
 public:
  BatchShare() = default;
  /// `owners` has the rank of each item of the batch.
  BatchShare(Ranks& ranks, std::vector<int> owners);

  /// The share of a process that has the whole batch.
  static const BatchShare& whole();

  /// For work that is the same on all ranks: only rank 0's counts.
  [[nodiscard]] BatchShare replicated() const;

  [[nodiscard]] bool split() const { return ranks_ != nullptr; }
  [[nodiscard]] Ranks& ranks() const;
  [[nodiscard]] const std::vector<int>& owners() const { return owners_; }
  /// Where in the batch this rank's items are.
  [[nodiscard]] const std::vector<std::int64_t>& places() const { return places_; }
  /// The part of the batch that it has; 0 when it stands in.
  [[nodiscard]] double weight() const { return weight_; }

  /// The items go to the ranks in turn, and all get equally many. Then any run of rounds through
  /// the ranks is shared out in the same way, and can be worked on like a batch.
  [[nodiscard]] bool is_round_robin() const { return turns_ > 0; }

  /// Between the sizes of an axis that has equally many rows for each item, or is such a run.
  [[nodiscard]] std::int64_t global_count(std::int64_t own) const;
  [[nodiscard]] std::int64_t local_count(std::int64_t whole) const;
  /// Where a row of batches that were joined end to end lies in the whole ones.
  [[nodiscard]] std::int64_t global_row(std::int64_t own) const;
  /// The same for the first `own` rows.
  [[nodiscard]] Tensor row_indices(std::int64_t own, at::Device device) const;

  // All of these have gradients. Each but `local_rows` gives the same bits on every rank.

  /// From a sum, or a mean, over this rank's items.
  [[nodiscard]] Tensor sum(const Tensor& own) const;
  [[nodiscard]] Tensor mean(const Tensor& own) const;
  [[nodiscard]] Tensor all_gather(const Tensor& own, std::int64_t axis) const;
  [[nodiscard]] Tensor local_rows(const Tensor& whole, std::int64_t axis) const;
  /// Picks [..., count] of the whole batch's [..., rows, width], where an item's rows lie together.
  [[nodiscard]] Tensor select_rows(const Tensor& own, const Tensor& whole_indices) const;

 private:
  Ranks* ranks_ = nullptr;
  std::vector<int> owners_ = {0};
  std::vector<std::int64_t> places_ = {0};
  double weight_ = 1;
  std::int64_t turns_ = 0;  ///< The number of ranks, if they take turns.
};

/// The value that one process would have, on every rank. Waits for the other ranks.
Value gather_batch(const Value& value, const BatchShare& share);

/// This rank's items of a tensor that has all of them along `axis`.
Value local_part(const Value& whole, std::int64_t axis, const BatchShare& share);

/// Gives lengths to each tensor that has some on another rank. Waits for the other ranks.
void agree_on_padding(std::vector<Value>& values, const BatchShare& share);

/// Sums over the ranks that wait until one of them is read, and then travel in one exchange.
class PendingSums {
 public:
  void add(const Tensor& own_part, Ranks& ranks);
  /// Completes all of them if the value holds one. Waits for the other ranks then.
  void complete_for(const Value& value);

 private:
  std::vector<Tensor> parts_;
  Ranks* ranks_ = nullptr;
};

/// What a node made from this rank's items, as the rest of the flow must see it. Throws InputError
/// for one real number whose spread is undeclared. The gradient of a mean or a sum must be the same
/// on all ranks, so it may meet items only through `beside_items`.
Value apply_spread(const Value& value, Spread spread, const BatchShare& share,
                   PendingSums* pending = nullptr);

/// For a value that is about to meet this rank's items. The gradients of its tensors that are the
/// same on all ranks will be averaged.
Value beside_items(const Value& value, const BatchShare& share);

/// Rank 0's number, so that no rounding can make ranks decide differently.
double broadcast_number(double number, Ranks& ranks);

}  // namespace flowrun
