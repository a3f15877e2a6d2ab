#include <ATen/ATen.h>
#include <fmt/format.h>

#include <limits>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/optimizer.h"
#include "runtime/ranks.h"
#include "runtime/ranks/gradient_exchange.h"

namespace flowrun {
namespace {

std::string unchecked_name(std::size_t index, std::string_view part) {
  return fmt::format("unchecked.{}.{}", index, part);
}

}  // namespace

TensorMap Optimizer::state() const {
  TensorMap tensors = rule_state();
  if (scale_) tensors.merge(scale_->state());
  tensors.merge(own_state());
  tensors.insert(
      {{"updates", updates_}, {"pending_steps", pending_steps_}, {"skips", consecutive_skips_}});
  if (pending_items_.defined()) tensors.emplace("pending_items", pending_items_);
  // They stay unchecked, since a check may lower the loss scale, and saving must change nothing.
  for (std::size_t i = 0; i < unchecked_.size(); ++i) {
    tensors.emplace(unchecked_name(i, "counts"), unchecked_[i].counts);
    tensors.emplace(unchecked_name(i, "verdict"), unchecked_[i].verdict);
  }
  return tensors;
}

TensorMap Optimizer::own_state() const {
  TensorMap tensors;
  for (std::size_t i = 0; i < pending_.size(); ++i) {
    if (pending_[i].defined()) tensors.emplace(names_[i] + ".pending", pending_[i]);
  }
  return tensors;
}

void Optimizer::expect(const TensorMap& stored) {
  fresh_.clear();
  exchange_.reset();
  pending_items_ = stored.contains("pending_items") ? at::zeros({2}, at::kLong) : Tensor();
  last_norm_ = Tensor();
  last_loss_ = std::numeric_limits<double>::quiet_NaN();
  for (std::size_t i = 0; i < pending_.size(); ++i) {
    const Tensor weight = parameters_[i].detach();
    const auto found = stored.find(names_[i] + ".pending");
    pending_[i] = Tensor();
    if (found == stored.end()) continue;
    const Tensor& sum = found->second;
    const bool by_rank = sum.dim() == weight.dim() + 1 && sum.sizes().slice(1) == weight.sizes();
    pending_[i] = by_rank ? at::zeros(sum.sizes(), weight.dtype())
                          : at::zeros(weight.sizes(), weight.options());
  }
  unchecked_.clear();
  while (!parameters_.empty() && stored.contains(unchecked_name(unchecked_.size(), "verdict")))
    unchecked_.push_back({{}, at::zeros({2}, at::kLong), at::zeros({2}, parameters_[0].device())});
}

// The parts are stored apart, since their sum would round otherwise than an unbroken run's.
TensorMap Optimizer::gather_own_state(Ranks& ranks) const {
  TensorMap gathered;
  if (ranks.size() == 1 || pending_steps() == 0) return gathered;
  std::vector<std::size_t> own;
  for (std::size_t i = 0; i < pending_.size(); ++i) {
    if (pending_[i].defined()) own.push_back(i);
  }
  std::set<std::size_t> of_any_rank;
  for (const nlohmann::json& theirs : ranks.all_gather(own))
    of_any_rank.merge(theirs.get<std::set<std::size_t>>());
  for (const std::size_t i : of_any_rank) {
    std::vector<std::int64_t> shape = parameters_[i].sizes().vec();
    shape.insert(shape.begin(), ranks.size());
    const Tensor parts = at::zeros(shape, parameters_[i].options());
    if (pending_[i].defined()) parts[ranks.rank()].copy_(pending_[i]);
    ranks.all_reduce(parts);
    if (ranks.is_root()) gathered.emplace(names_[i] + ".pending", parts.cpu());
  }
  return gathered;
}

void Optimizer::scatter_own_state(Ranks& ranks) {
  std::vector<std::size_t> by_rank;
  for (std::size_t i = 0; i < pending_.size() && ranks.is_root(); ++i) {
    if (!pending_[i].defined() || pending_[i].dim() == parameters_[i].dim()) continue;
    if (pending_[i].size(0) == ranks.size()) {
      by_rank.push_back(i);
    } else {
      pending_[i] = pending_[i].sum(0).to(parameters_[i].device());
    }
  }
  for (const std::size_t i :
       unpacked(ranks.broadcast_bytes(packed(by_rank))).get<std::vector<std::size_t>>()) {
    std::vector<std::int64_t> shape = parameters_[i].sizes().vec();
    shape.insert(shape.begin(), ranks.size());
    const Tensor parts = ranks.is_root() ? pending_[i] : at::empty(shape, parameters_[i].dtype());
    ranks.broadcast(parts);
    pending_[i] =
        parts[ranks.rank()].to(parameters_[i].options(), /*non_blocking=*/false, /*copy=*/true);
  }
}

}  // namespace flowrun
