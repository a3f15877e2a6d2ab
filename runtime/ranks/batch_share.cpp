#include "runtime/batch_share.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <utility>

#include "core/diagnostic.h"
#include "runtime/ranks.h"
#include "runtime/ranks/taped_sum.h"
#include "runtime/transfer.h"

namespace flowrun {

BatchShare::BatchShare(Ranks& ranks, std::vector<int> owners)
    : ranks_(&ranks), owners_(std::move(owners)) {
  places_.clear();
  for (std::int64_t place = 0; place < std::ssize(owners_); ++place) {
    if (owners_[place] == ranks.rank()) places_.push_back(place);
  }
  weight_ = static_cast<double>(places_.size()) / static_cast<double>(owners_.size());
  if (places_.empty()) places_.push_back(0);
  bool in_turn = std::ssize(owners_) % ranks.size() == 0;
  for (std::int64_t place = 0; place < std::ssize(owners_); ++place)
    in_turn = in_turn && owners_[place] == place % ranks.size();
  if (in_turn) turns_ = ranks.size();
}

const BatchShare& BatchShare::whole() {
  static const BatchShare share;
  return share;
}

BatchShare BatchShare::replicated() const { return split() ? BatchShare(*ranks_, {0}) : *this; }

Ranks& BatchShare::ranks() const { return split() ? *ranks_ : Ranks::alone(); }

std::int64_t BatchShare::global_count(std::int64_t own) const {
  if (is_round_robin()) return own * turns_;
  if (own % std::ssize(places_) != 0) {
    throw InputError(fmt::format(
        "with several ranks, the first axis of a tensor that a node makes from the batch must hold "
        "the items, but {} rows do not divide among this rank's {}",
        own, places_.size()));
  }
  return own / std::ssize(places_) * std::ssize(owners_);
}

std::int64_t BatchShare::local_count(std::int64_t whole) const {
  if (is_round_robin()) return whole / turns_;
  return whole / std::ssize(owners_) * std::ssize(places_);
}

std::int64_t BatchShare::global_row(std::int64_t own) const {
  return (own / std::ssize(places_) * std::ssize(owners_)) + places_[own % std::ssize(places_)];
}

Tensor BatchShare::sum(const Tensor& own) const {
  return split() ? taped_sum(own, *this, weight_ > 0 ? 1 : 0, Exchanged::both_ways) : own;
}

Tensor BatchShare::mean(const Tensor& own) const {
  return split() ? taped_sum(own, *this, weight_, Exchanged::both_ways) : own;
}

Tensor BatchShare::row_indices(std::int64_t own, at::Device device) const {
  std::vector<std::int64_t> rows;
  for (std::int64_t row = 0; row < own; ++row) rows.push_back(global_row(row));
  return to_device(at::tensor(rows, at::kLong), device);
}

Tensor BatchShare::all_gather(const Tensor& own, std::int64_t axis) const {
  if (!split()) return own;
  if (own.scalar_type() == at::kBool) return all_gather(own.to(at::kByte), axis).to(at::kBool);
  std::vector<std::int64_t> shape = own.sizes().vec();
  shape[axis] = global_count(shape[axis]);
  return sum(own.new_zeros(shape).index_copy(axis, row_indices(own.size(axis), own.device()), own));
}

Tensor BatchShare::local_rows(const Tensor& whole, std::int64_t axis) const {
  if (!split()) return whole;
  return whole.index_select(axis, row_indices(local_count(whole.size(axis)), whole.device()));
}

Tensor BatchShare::select_rows(const Tensor& own, const Tensor& whole_indices) const {
  const auto rows_at = [&](const Tensor& indices) {
    std::vector<std::int64_t> shape = indices.sizes().vec();
    shape.push_back(own.size(-1));
    return own.gather(-2, indices.unsqueeze(-1).expand(shape));
  };
  if (!split()) return rows_at(whole_indices);
  const std::int64_t rows_each = global_count(own.size(-2)) / std::ssize(owners_);
  std::vector<std::int64_t> first_rows(owners_.size(), -rows_each);
  for (std::int64_t item = 0; item < std::ssize(places_); ++item)
    first_rows[places_[item]] = item * rows_each;
  // Negative for the rows of other ranks.
  const Tensor indices = to_device(at::tensor(first_rows, at::kLong), own.device())
                             .take(whole_indices.floor_divide(rows_each)) +
                         whole_indices.remainder(rows_each);
  return sum(rows_at(indices.clamp_min(0)).masked_fill((indices < 0).unsqueeze(-1), 0));
}

}  // namespace flowrun
