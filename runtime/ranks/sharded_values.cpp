#include <ATen/ATen.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/diagnostic.h"
#include "runtime/batch_share.h"
#include "runtime/ranks.h"
#include "runtime/ranks/taped_sum.h"

namespace flowrun {
namespace {

nlohmann::json json_of(const Value& value) {
  if (value.absent()) return nullptr;
  if (value.is_text()) return value.text();
  if (value.is_tensor()) return value.describe();
  if (value.is_list()) {
    nlohmann::json list = nlohmann::json::array();
    for (const Value& element : value.list()) list.push_back(json_of(element));
    return list;
  }
  const Literal scalar = value.literal();
  if (scalar.is<bool>()) return scalar.as<bool>();
  if (scalar.is<double>()) return scalar.as<double>();
  return scalar.as<std::int64_t>();
}

Value value_of(const nlohmann::json& json) {
  if (json.is_null()) return {};
  if (json.is_string()) return json.get<std::string>();
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number()) return json.get<std::int64_t>();
  Value::List list;
  for (const nlohmann::json& element : json) list.push_back(value_of(element));
  return list;
}

/// One element for each item, from each rank's list for its own.
Value in_batch_order(const Value& own, const BatchShare& share) {
  const std::vector<nlohmann::json> lists = share.ranks().all_gather(json_of(own));
  std::vector<std::size_t> taken(lists.size());
  Value::List whole;
  for (const int owner : share.owners()) whole.push_back(value_of(lists[owner].at(taken[owner]++)));
  return whole;
}

Value whole_tensor(const Value& value, const BatchShare& share) {
  const Tensor own = value.tensor();
  const std::int64_t axis = value.item_axis();
  Value whole(share.all_gather(own, axis), {.rate = value.is_audio() ? value.audio().rate : 0});
  if (!value.padded()) return whole;
  const Lengths& lengths = value.lengths();
  return whole.with_lengths(
      {share.all_gather(lengths.ends_along(own, axis), axis), lengths.axis()});
}

}  // namespace

Value gather_batch(const Value& value, const BatchShare& share) {
  if (!value.holds_items()) return value.along_items(Value::no_axis);
  if (value.is_tensor()) return whole_tensor(value, share);
  if (value.item_axis() != Value::no_axis) return in_batch_order(value, share);
  Value::List whole;
  for (const Value& element : value.list()) whole.push_back(gather_batch(element, share));
  return whole;
}

Value local_part(const Value& whole, std::int64_t axis, const BatchShare& share) {
  Value own = whole.with(share.local_rows(whole.tensor(), axis));
  const Lengths& lengths = whole.lengths();
  if (!lengths || lengths.axis() == axis) return own;
  return own.with_lengths(
      {share.local_rows(lengths.ends_along(whole.tensor(), axis), axis), lengths.axis()});
}

void agree_on_padding(std::vector<Value>& values, const BatchShare& share) {
  if (!share.split()) return;
  constexpr std::int64_t none = -1;
  std::vector<std::int64_t> axes;
  const auto note_axis = [&](const Value& value) {
    axes.push_back(value.padded() ? value.lengths().axis() : none);
    return value;
  };
  const Value own = Value(values).map_values(note_axis);
  for (const nlohmann::json& theirs : share.ranks().all_gather(axes)) {
    for (std::size_t i = 0; i < axes.size(); ++i)
      axes[i] = std::max(axes[i], theirs.at(i).get<std::int64_t>());
  }
  auto next = axes.begin();
  const auto mark = [&](const Value& value) {
    const std::int64_t axis = *next++;
    return axis == none || value.padded() ? value
                                          : value.with_lengths(Lengths::full(value.tensor(), axis));
  };
  values = own.map_values(mark).list();
}

void PendingSums::add(const Tensor& own_part, Ranks& ranks) {
  parts_.push_back(own_part);
  ranks_ = &ranks;
}

void PendingSums::complete_for(const Value& value) {
  if (parts_.empty()) return;
  if (value.is_list()) {
    for (const Value& element : value.list()) complete_for(element);
  }
  const auto is_it = [&](const Tensor& part) { return part.is_same(value.tensor()); };
  if (!value.is_tensor() || std::ranges::none_of(parts_, is_it)) return;
  for (Tensor& part : parts_) part = part.variable_data();
  ranks_->all_reduce_together(std::exchange(parts_, {}));
}

Value beside_items(const Value& value, const BatchShare& share) {
  if (!share.split() || !at::GradMode::is_enabled()) return value;
  return value.map_values([&](const Value& one) {
    if (!one.is_tensor() || one.holds_items() || !one.tensor().requires_grad()) return one;
    return one.map([&](const Tensor& tensor) {
      return taped_sum(tensor, share, share.weight(), Exchanged::backward);
    });
  });
}

namespace {

/// The sum or the mean over the ranks. `tensor` is the value as one.
Value reduced(const Value& value, const Tensor& tensor, Spread spread, const BatchShare& share,
              PendingSums* pending) {
  const bool waits = pending != nullptr && value.is_tensor() && tensor.is_floating_point();
  const double factor = spread == Spread::sum && share.weight() > 0 ? 1 : share.weight();
  Tensor total = share.split() ? taped_sum(tensor, share, factor,
                                           waits ? Exchanged::later : Exchanged::forward)
                               : tensor;
  if (waits && share.split()) pending->add(total, share.ranks());
  if (value.is_tensor()) return total;
  return tensor.is_floating_point() ? Value(total.item<double>())
                                    : Value(total.item<std::int64_t>());
}

}  // namespace

Value apply_spread(const Value& value, Spread spread, const BatchShare& share,
                   PendingSums* pending) {
  if (spread == Spread::replicated || spread == Spread::inherited) return value;
  if (value.is_list()) {
    Value::List results;
    for (const Value& element : value.list())
      results.push_back(apply_spread(element, spread, share, pending));
    return Value(std::move(results)).along_items(value.item_axis());
  }
  if (!value.is_tensor() && !value.is_scalar()) return value;
  const Tensor tensor = value.is_scalar() && value.literal().is<double>()
                            ? at::scalar_tensor(value.number(), at::kDouble)
                            : value.tensor();
  const bool is_number = tensor.dim() == 0 && tensor.is_floating_point();
  if (is_number && spread == Spread::undeclared) {
    throw InputError(
        "with several ranks, an output that is one number must declare whether it is a mean or a "
        "sum over the items, as in .outputs = batch_means({...})");
  }
  if (spread == Spread::mean || spread == Spread::sum ||
      (is_number && spread == Spread::by_shape)) {
    return reduced(value, tensor, spread, share, pending);
  }
  return tensor.dim() > 0 && !value.holds_items() ? value.along_items(0) : value;
}

double broadcast_number(double number, Ranks& ranks) {
  if (!ranks.grouped()) return number;
  const Tensor shared = at::scalar_tensor(number, at::kDouble);
  ranks.broadcast(shared);
  return shared.item<double>();
}

}  // namespace flowrun
