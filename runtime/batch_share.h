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
  /// `index_select` on the whole batch's [rows, width], in which each item's rows lie together.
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

/// What a node made from this rank's items, as the rest of the flow must see it. Throws InputError
/// for one real number whose spread is undeclared.
Value apply_spread(const Value& value, Spread spread, const BatchShare& share);

/// Rank 0's number, so that no rounding can make ranks decide differently.
double broadcast_number(double number, Ranks& ranks);

/// Replaces the gradients and their loss by those of the whole batch, in one exchange for each
/// type of parameter. All gradients are defined afterwards; the result has a number for each
/// parameter, which is 0 if no rank had a gradient for it.
Tensor all_reduce_gradients(std::vector<Tensor>& gradients, Tensor& loss,
                            const std::vector<Tensor>& parameters, const BatchShare& share);

}  // namespace flowrun
