#include "nodes/batch/stack.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/diagnostic.h"

namespace flowrun {
namespace {

/// Why two items cannot share a batch, as advice; empty if they can.
std::string_view misfit_advice(const Value& one, const Value& other) {
  if (one.absent() != other.absent()) return "give the skipped node an `otherwise`";
  if (one.is_tensor() != other.is_tensor() || one.is_scalar() != other.is_scalar() ||
      one.is_audio() != other.is_audio()) {
    return "all items must be of one kind";
  }
  if (!one.is_tensor()) return {};
  if (one.is_audio() && one.audio().rate != other.audio().rate) {
    return "add a `resample` node above the batch";
  }
  const Tensor first = one.tensor();
  const Tensor second = other.tensor();
  const auto leading = static_cast<std::size_t>(std::max<std::int64_t>(0, first.dim() - 1));
  if (first.dim() != second.dim() ||
      first.sizes().slice(0, leading) != second.sizes().slice(0, leading)) {
    return one.is_audio() ? "add a `mix_channels` node above the batch"
                          : "only the last axis may differ";
  }
  return {};
}

Tensor stack_numbers(const Value::List& items) {
  std::vector<Tensor> numbers;
  numbers.reserve(items.size());
  for (const Value& item : items) numbers.push_back(item.tensor());
  return at::stack(numbers);
}

Value stack_tensors(const Value::List& items, double pad) {
  if (items.front().tensor().dim() == 0) return stack_numbers(items);
  std::vector<std::int64_t> shape = items.front().tensor().sizes().vec();
  at::ScalarType type = items.front().tensor().scalar_type();
  for (const Value& item : items) {
    shape.back() = std::max(shape.back(), item.tensor().size(-1));
    type = at::promote_types(type, item.tensor().scalar_type());
  }
  shape.insert(shape.begin(), std::ssize(items));

  const Tensor batch = at::empty(shape, type);
  const auto is_short = [&](const Value& item) { return item.tensor().size(-1) < shape.back(); };
  const auto padded = std::ranges::find_if(items, &Value::padded);
  const std::int64_t last = std::ssize(shape) - 2;
  const std::int64_t time = padded == items.end() || std::ranges::any_of(items, is_short)
                                ? last
                                : padded->lengths().axis();
  std::vector<std::int64_t> lengths;
  for (const Value& item : items) {
    const bool has_own = item.padded() && item.lengths().axis() == time;
    const std::int64_t length =
        has_own ? item.lengths().ends().max().item<std::int64_t>() : item.tensor().size(time);
    // Features keep the frames of silence that they came with.
    const std::int64_t kept = item.is_audio() && time == last ? length : item.tensor().size(-1);
    const Tensor row = batch[std::ssize(lengths)];
    row.slice(-1, 0, kept).copy_(item.tensor().slice(-1, 0, kept));
    row.slice(-1, kept).fill_(pad);
    lengths.push_back(length);
  }
  if (std::ranges::min(lengths) == shape[time + 1]) lengths.clear();
  return Value(batch, {.rate = items.front().is_audio() ? items.front().audio().rate : 0})
      .with_lengths(Lengths::of_items(lengths, batch.dim(), time + 1));
}

bool are_equally_long_tensor_lists(const Value::List& items) {
  return std::ranges::all_of(items, [&](const Value& item) {
    return item.is_list() && !item.on_host() && item.list().size() == items[0].list().size();
  });
}

/// A list of batches, which is what a model takes.
Value stack_lists(const Value::List& items, double pad, std::string_view wire) {
  Value::List batches;
  for (std::size_t place = 0; place < items[0].list().size(); ++place) {
    Value::List column;
    for (const Value& item : items) column.push_back(item.list()[place]);
    batches.push_back(stack_items(column, pad, wire));
  }
  return batches;
}

}  // namespace

Value stack_items(const Value::List& items, double pad, std::string_view wire) {
  const Value& first = items.at(0);
  for (const Value& item : items) {
    if (const std::string_view advice = misfit_advice(first, item); !advice.empty()) {
      throw InputError(fmt::format("'{}' cannot be batched: one item is {}, and another is {}; {}",
                                   wire, first.describe(), item.describe(), advice));
    }
  }
  if (first.absent()) return {};
  if (first.is_tensor()) return stack_tensors(items, pad);
  if (first.is_scalar()) return stack_numbers(items);
  return are_equally_long_tensor_lists(items) ? stack_lists(items, pad, wire) : Value(items);
}

}  // namespace flowrun
