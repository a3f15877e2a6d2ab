#include "nodes/train/batch_split.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <functional>
#include <map>
#include <optional>

#include "runtime/transfer.h"

namespace flowrun {
namespace {

Tensor rows_at(const Tensor& tensor, const ItemGroup& places) {
  return tensor.index_select(0, to_device(at::tensor(places, at::kLong), tensor.device()));
}

Value tensor_items(const Value& value, const ItemGroup& group, const Value& leader, bool cut) {
  const Tensor tensor = value.tensor();
  const Tensor like = leader.tensor();
  const std::int64_t items = like.size(0);
  if (tensor.dim() == 0) return value;
  Tensor part = tensor.size(0) == items ? rows_at(tensor, group) : tensor;
  const bool has_own = value.padded() && tensor.size(0) == items;
  const Lengths& lengths = (has_own ? value : leader).lengths();
  const std::int64_t time = lengths.axis();
  const bool has_time =
      has_own || (tensor.dim() == like.dim() && tensor.size(time) == like.size(time));
  const AudioInfo audio{.rate = value.is_audio() ? value.audio().rate : 0};
  if (!has_time) return {part, audio};
  const std::int64_t length = lengths.per_item(items)[group.front()];
  if (cut) return {part.narrow(time, 0, length).contiguous(), audio};
  return Value(part, audio)
      .with_lengths(has_own ? Lengths::of_items({length}, part.dim(), time) : Lengths());
}

/// With zeros, to the shape of `full` in all axes but the first.
Tensor filled_up(const Tensor& part, const Tensor& full) {
  std::vector<std::int64_t> missing;
  for (std::int64_t axis = full.dim() - 1; axis > 0; --axis)
    missing.insert(missing.end(), {0, full.size(axis) - part.size(axis)});
  return missing.empty() ? part : at::constant_pad_nd(part, missing);
}

std::optional<std::int64_t> time_axis_of(const Value::List& parts, const Tensor& full) {
  for (const Value& part : parts) {
    if (part.padded()) return part.lengths().axis();
    for (std::int64_t axis = full.dim() - 1; axis > 0 && part.is_tensor(); --axis) {
      if (part.tensor().size(axis) != full.size(axis)) return axis;
    }
  }
  return std::nullopt;
}

/// A group that lacks the output, such as a late segment, has no frames in it.
Value join_items(const Value::List& parts, const std::vector<ItemGroup>& groups,
                 const Value& full) {
  const Tensor like = full.tensor();
  const std::optional<std::int64_t> time = time_axis_of(parts, like);
  std::vector<Tensor> rows;
  std::vector<std::int64_t> lengths;
  std::vector<std::int64_t> places;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const Value& part = parts[index];
    std::vector<std::int64_t> shape = like.sizes().vec();
    shape[0] = std::ssize(groups[index]);
    rows.push_back(part.absent() ? like.new_zeros(shape) : filled_up(part.tensor(), like));
    places.insert(places.end(), groups[index].begin(), groups[index].end());
    if (!time) continue;
    const std::int64_t length = part.absent()   ? 0
                                : part.padded() ? part.lengths().per_item(shape[0]).front()
                                                : part.tensor().size(*time);
    lengths.insert(lengths.end(), shape[0], std::min(length, like.size(*time)));
  }
  ItemGroup order(places.size());
  for (std::int64_t row = 0; row < std::ssize(places); ++row) order[places[row]] = row;
  Value joined(rows_at(at::cat(rows), order), {.rate = full.is_audio() ? full.audio().rate : 0});
  if (!time) return joined;
  return joined.with_lengths(
      {rows_at(Lengths::of_items(lengths, like.dim()).ends(), order), *time});
}

/// For what has no row for each item. Real numbers of one shape are taken for means over the items.
Value join_summaries(const Value::List& parts, const std::vector<ItemGroup>& groups,
                     const Value& full) {
  const Tensor like = full.tensor();
  std::vector<Tensor> tensors;
  std::vector<std::int64_t> items;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    if (parts[index].absent()) continue;
    tensors.push_back(parts[index].tensor());
    items.push_back(std::ssize(groups[index]));
  }
  if (!std::ranges::all_of(tensors, [&](const Tensor& one) { return one.sizes() == like.sizes(); }))
    return at::cat(tensors);
  if (tensors.empty() || !like.is_floating_point()) return full;
  Tensor sum = at::zeros_like(like);
  for (std::size_t index = 0; index < tensors.size(); ++index)
    sum = sum.add(tensors[index], /*alpha=*/items[index]);
  const Value mean = sum / c10::sum_integers(items);
  return full.is_tensor() ? mean : Value(mean.number());
}

}  // namespace

std::vector<ItemGroup> groups_by_length(const Value::List& padded) {
  const std::int64_t items = padded.front().tensor().size(0);
  std::vector<std::vector<std::int64_t>> keys(items);
  for (const Value& value : padded) {
    if (value.tensor().size(0) != items) continue;
    const std::vector<std::int64_t> lengths = value.lengths().per_item(items);
    for (std::int64_t item = 0; item < items; ++item) keys[item].push_back(lengths[item]);
  }
  std::map<std::vector<std::int64_t>, ItemGroup, std::greater<>> by_key;
  for (std::int64_t item = 0; item < items; ++item) by_key[keys[item]].push_back(item);
  std::vector<ItemGroup> groups;
  groups.reserve(by_key.size());
  for (const auto& [key, group] : by_key) groups.push_back(group);
  return groups;
}

Value items_of(const Value& value, const ItemGroup& group, const Value& leader, bool cut) {
  // A batch keeps texts and lists in a list, and makes a tensor of numbers.
  const bool lists_items = value.is_list() && value.on_host() &&
                           std::ssize(value.list()) == leader.tensor().size(0) &&
                           std::ranges::none_of(value.list(), &Value::is_scalar);
  if (!lists_items)
    return value.map_values(
        [&](const Value& one) { return tensor_items(one, group, leader, cut); });
  Value::List own;
  for (const std::int64_t place : group) own.push_back(value.list()[place]);
  return own;
}

Value join_groups(const Value::List& parts, const std::vector<ItemGroup>& groups,
                  const Value& full) {
  if (full.is_list()) {
    Value::List joined;
    for (const Value& element : full.list()) {
      Value::List column;
      for (const Value& part : parts) {
        const bool has_it = part.is_list() && joined.size() < part.list().size();
        column.push_back(has_it ? part.list()[joined.size()] : Value());
      }
      joined.push_back(join_groups(column, groups, element));
    }
    return joined;
  }
  if (!full.is_tensor() && !full.is_scalar()) return full;
  const auto holds_items = [&](const Value& part, const ItemGroup& group) {
    return part.absent() || (part.tensor().dim() == full.tensor().dim() &&
                             part.tensor().size(0) == std::ssize(group));
  };
  return full.tensor().dim() > 0 && std::ranges::equal(parts, groups, holds_items)
             ? join_items(parts, groups, full)
             : join_summaries(parts, groups, full);
}

}  // namespace flowrun
