#include "runtime/expr/padded_functions.h"

#include <ATen/ATen.h>

#include <algorithm>

namespace flowrun {
namespace {

/// With these, an item's frames together count as much as a full item's.
Tensor frame_weights(const Tensor& tensor, const Lengths& lengths) {
  return lengths.ends_beside(tensor).clamp_min(1).reciprocal() * tensor.size(lengths.axis());
}

/// Through the norm, whose gradient is finite on silence.
Tensor padded_rms(const Tensor& tensor, const Lengths& lengths) {
  const Tensor weighted = lengths.filled(tensor) * frame_weights(tensor, lengths).sqrt();
  return weighted.norm() / std::sqrt(static_cast<double>(tensor.numel()));
}

Tensor padded_std(const Tensor& tensor, const Lengths& lengths) {
  const double count = lengths.ends().mean(at::kDouble).item<double>() *
                       static_cast<double>(tensor.numel()) /
                       static_cast<double>(tensor.size(lengths.axis()));
  return padded_rms(tensor - lengths.mean(tensor), lengths) * std::sqrt(count / (count - 1));
}

Value reduced_along(const Tensor& tensor, const Lengths& lengths, std::int64_t axis, bool mean) {
  const Tensor sums = lengths.filled(tensor).sum(axis);
  const Tensor result =
      mean ? sums / lengths.mask(tensor).expand_as(tensor).sum(axis).clamp_min(1) : sums;
  if (axis == lengths.axis()) return result;
  return Value(result).with_lengths(
      {lengths.ends().amax(axis), lengths.axis() - (axis < lengths.axis() ? 1 : 0)});
}

/// Each item's frames from `start` up to `stop`. A negative place counts from the item's own end.
Value sliced_in_time(const Value& source, const Value& plain, std::int64_t start,
                     std::int64_t stop) {
  const Lengths& lengths = source.lengths();
  const auto within = [&](std::int64_t place) {
    return place < 0 ? (lengths.ends() + place).clamp_min(0) : lengths.ends().clamp_max(place);
  };
  const Lengths starts(within(start), lengths.axis());
  const Tensor like = plain.tensor();
  const Lengths kept((within(stop) - starts.ends()).clamp(0, like.size(lengths.axis())),
                     lengths.axis());
  if (start >= 0) return plain.with_lengths(kept);
  const Tensor places = lengths.places(like) + starts.ends_beside(like);
  return plain.with(kept.filled(lengths.gathered(source.tensor(), places))).with_lengths(kept);
}

Value reversed_in_time(const Value& source) {
  const Lengths& lengths = source.lengths();
  const Tensor tensor = source.tensor();
  const Tensor places = lengths.ends_beside(tensor) - 1 - lengths.places(tensor);
  return source.with(lengths.filled(lengths.gathered(tensor, places)));
}

/// Time stays an axis of its own, is cut into frames, or takes in the axes after it. In any other
/// shape the padding becomes zeros that count.
Value reshaped(const Value& source, const Tensor& plain) {
  const Lengths& lengths = source.lengths();
  const Tensor tensor = source.tensor();
  const Tensor result = lengths.filled(tensor).reshape(plain.sizes());
  const auto before = [](const Tensor& some, std::int64_t axis) {
    return c10::multiply_integers(some.sizes().slice(0, axis));
  };
  const auto after = [](const Tensor& some, std::int64_t axis) {
    return c10::multiply_integers(some.sizes().slice(axis + 1));
  };
  std::int64_t axis = result.dim() - 1;
  while (axis >= 0 && before(result, axis) != before(tensor, lengths.axis())) --axis;
  if (axis < 0 || result.numel() == 0) return result;
  std::vector<std::int64_t> rows = tensor.sizes().vec();
  std::fill(rows.begin() + lengths.axis(), rows.end(), 1);
  std::vector<std::int64_t> shape = result.sizes().vec();
  std::fill(shape.begin() + axis, shape.end(), 1);
  const Tensor by_row = lengths.ends().flatten(lengths.axis()).amax(-1);
  rows.resize(lengths.axis());
  const Tensor numbers = by_row.expand(rows).reshape(shape) * after(tensor, lengths.axis());
  const std::int64_t frame = after(result, axis);
  return Value(result).with_lengths({(numbers + (frame - 1)).floor_divide(frame), axis});
}

Value joined(const Value::List& parts, const Value& plain, std::int64_t axis, bool stacks) {
  const std::int64_t time = std::ranges::find_if(parts, &Value::padded)->lengths().axis();
  const bool in_time = !stacks && axis == time;
  std::vector<Tensor> ends;
  std::vector<Tensor> masks;
  for (const Value& part : parts) {
    const Tensor tensor = part.tensor();
    const bool has_own = part.padded() && part.lengths().axis() == time;
    const Lengths lengths = has_own ? part.lengths() : Lengths::full(tensor, time);
    std::vector<std::int64_t> rows = tensor.sizes().vec();
    rows[time] = 1;
    ends.push_back(lengths.ends().expand(rows));
    if (in_time) masks.push_back(lengths.mask(tensor).expand_as(tensor));
  }
  if (stacks) return plain.with_lengths({at::stack(ends, axis), time + (axis <= time ? 1 : 0)});
  if (!in_time) return plain.with_lengths({at::cat(ends, axis), time});
  // Each item's parts close up, and all its padding goes to the end.
  const Lengths total(at::cat(ends, time).sum(time, /*keepdim=*/true), time);
  const Tensor order = at::cat(masks, time).logical_not().to(at::kByte).argsort(true, time);
  return plain.with(total.gathered(plain.tensor(), order)).with_lengths(total);
}

}  // namespace

Lengths elementwise_lengths(const Value::List& args, at::IntArrayRef shape) {
  Lengths shared;
  for (const Value& arg : args) {
    if (!arg.padded()) continue;
    const Lengths& own = arg.lengths();
    Tensor ends = own.ends();
    while (ends.dim() < std::ssize(shape)) ends = ends.unsqueeze(0);
    const std::int64_t axis = own.axis() + ends.dim() - own.ends().dim();
    if (arg.tensor().size(own.axis()) == shape[axis]) shared = shared.shared_with({ends, axis});
  }
  return shared;
}

std::optional<Value> mix_padded(std::string_view name, const Value::List& args) {
  if (name != "+" || !std::ranges::all_of(args, &Value::is_audio) ||
      std::ranges::none_of(args, &Value::padded))
    return std::nullopt;
  const auto sound = [](const Value& audio) { return audio.lengths().filled(audio.tensor()); };
  const auto ends = [](const Value& audio) {
    return (audio.padded() ? audio.lengths() : Lengths::full(audio.tensor(), -1)).ends();
  };
  return args[0]
      .with(sound(args[0]) + sound(args[1]))
      .with_lengths({at::maximum(ends(args[0]), ends(args[1])), -1});
}

std::optional<Value> reduce_padded(std::string_view name, const Value::List& args) {
  if (args.empty() || !args[0].padded()) return std::nullopt;
  const Lengths& lengths = args[0].lengths();
  const Tensor tensor = args[0].tensor();
  if ((name == "mean" || name == "sum") && args.size() == 2) {
    return reduced_along(tensor, lengths, at::maybe_wrap_dim(args[1].integer(), tensor.dim()),
                         name == "mean");
  }
  if (args.size() > 1) return std::nullopt;
  if (name == "mean") return lengths.mean(tensor);
  if (name == "sum") return lengths.filled(tensor).sum();
  if (name == "min" || name == "max") {
    // An item's first frame stands in for its padding, which suits numbers of any type.
    const Tensor own = at::where(lengths.mask(tensor), tensor, tensor.narrow(lengths.axis(), 0, 1));
    return name == "min" ? own.min() : own.max();
  }
  const auto real = [&] { return tensor.to(at::promote_types(tensor.scalar_type(), at::kFloat)); };
  if (name == "norm") return lengths.filled(real()).norm();
  if (name == "rms") return padded_rms(real(), lengths);
  if (name == "std") return padded_std(real(), lengths);
  return std::nullopt;
}

Value rearrange_padded(std::string_view name, const Value::List& args, const Value& plain) {
  if (args.empty() || !plain.is_tensor()) return plain;
  const Value& source = args[0];
  const auto axis_in = [&](std::size_t place) {
    return at::maybe_wrap_dim(args[place].integer(), plain.tensor().dim());
  };
  if (name == "cat" || name == "stack") {
    const Value::List parts = source.is_list() ? source.list() : Value::List{source};
    if (std::ranges::none_of(parts, &Value::padded)) return plain;
    return joined(parts, plain, axis_in(1), name == "stack");
  }
  if (!source.padded()) return plain;
  const Lengths& lengths = source.lengths();
  const std::int64_t time = lengths.axis();
  const auto ends_along = [&](std::int64_t axis) {
    return lengths.ends_along(source.tensor(), axis);
  };
  if (name == "reshape") return reshaped(source, plain.tensor());
  if (name == "transpose") {
    const std::int64_t a = axis_in(1);
    const std::int64_t b = axis_in(2);
    return plain.with_lengths({lengths.ends().transpose(a, b), time == a   ? b
                                                               : time == b ? a
                                                                           : time});
  }
  if (name == "at" && time > 0)
    return plain.with_lengths({ends_along(0).select(0, args[1].integer()), time - 1});
  if (name == "flip") {
    return axis_in(1) == time ? reversed_in_time(source)
                              : plain.with_lengths({lengths.ends().flip(axis_in(1)), time});
  }
  const auto sliced = [&](std::int64_t axis, std::int64_t start, std::int64_t stop) {
    return axis == time ? sliced_in_time(source, plain, start, stop)
                        : plain.with_lengths({ends_along(axis).slice(axis, start, stop), time});
  };
  if (name == "slice") return sliced(axis_in(1), args[2].integer(), args[3].integer());
  if (name != "chunk") return plain;
  const std::int64_t rows = plain.tensor().size(0);
  const std::int64_t parts = args[1].integer();
  const std::int64_t first = (args[2].integer() + parts) % parts * rows;
  return sliced(0, first, first + rows);
}

Value transposed(const Value& value, std::int64_t a, std::int64_t b) {
  return rearrange_padded("transpose", {value, a, b}, value.tensor().transpose(a, b));
}

Value flattened(const Value& value) {
  return rearrange_padded("reshape", {value}, value.tensor().flatten(1));
}

}  // namespace flowrun
