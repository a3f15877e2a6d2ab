#include "runtime/value.h"

#include <ATen/ATen.h>
#include <ATen/ExpandUtils.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "core/expr/functions.h"

namespace flowrun {
namespace {

[[noreturn]] void throw_expected(std::string_view wanted, const Value& value) {
  throw std::invalid_argument(fmt::format("expected {}, but got {}", wanted, value.describe()));
}

}  // namespace

Value::Value(Tensor value, AudioInfo audio) : audio_(std::move(audio)) {
  if (!value.defined()) return;
  lengths_ = Lengths::of_items(std::exchange(audio_.lengths, {}), value.dim());
  data_ = std::move(value);
}

Value::Value(const std::vector<Tensor>& tensors) : data_(List(tensors.begin(), tensors.end())) {}

Value::Value(const Literal& literal) {
  std::visit(
      [this]<class T>(const T& data) {
        if constexpr (std::is_same_v<T, Literal::List>) {
          data_ = List(data.begin(), data.end());
        } else if constexpr (std::is_same_v<T, Literal::Table>) {
          throw std::invalid_argument("a wire cannot carry a table");
        } else {
          data_ = data;
        }
      },
      literal.data);
}

bool Value::is_scalar() const {
  return std::holds_alternative<bool>(data_) || std::holds_alternative<std::int64_t>(data_) ||
         std::holds_alternative<double>(data_);
}

bool Value::is_one_number() const { return is_tensor() ? tensor().numel() == 1 : is_scalar(); }

bool Value::on_host() const {
  if (is_list()) return std::ranges::all_of(list(), &Value::on_host);
  return !is_tensor();
}

Tensor Value::tensor() const {
  if (is_tensor()) return std::get<Tensor>(data_);
  if (const auto* flag = std::get_if<bool>(&data_)) return at::scalar_tensor(*flag, at::kBool);
  if (const auto* whole = std::get_if<std::int64_t>(&data_)) {
    return at::scalar_tensor(*whole, at::kLong);
  }
  if (const auto* real = std::get_if<double>(&data_)) return at::scalar_tensor(*real, at::kFloat);
  throw_expected("a tensor", *this);
}

std::vector<Tensor> Value::tensors() const {
  if (!is_list()) return {tensor()};
  std::vector<Tensor> result;
  for (const Value& element : list()) result.push_back(element.tensor());
  return result;
}

const Value::List& Value::list() const {
  if (!is_list()) throw_expected("a list", *this);
  return std::get<List>(data_);
}

const std::string& Value::text() const {
  if (!is_text()) throw_expected("text", *this);
  return std::get<std::string>(data_);
}

double Value::number() const {
  if (const auto* flag = std::get_if<bool>(&data_)) return *flag ? 1 : 0;
  if (const auto* whole = std::get_if<std::int64_t>(&data_)) return static_cast<double>(*whole);
  if (const auto* real = std::get_if<double>(&data_)) return *real;
  if (is_tensor() && tensor().numel() == 1) return tensor().item<double>();
  throw_expected("one number", *this);
}

std::int64_t Value::integer() const {
  if (const auto* whole = std::get_if<std::int64_t>(&data_)) return *whole;
  const double real = number();
  if (real != std::floor(real) || std::abs(real) > 0x1p62) throw_expected("a whole number", *this);
  return static_cast<std::int64_t>(real);
}

bool Value::truth() const {
  if (is_list()) return !list().empty();
  return is_tensor() ? number() != 0 : is_true(literal());
}

AudioInfo Value::audio() const {
  if (!is_audio()) throw_expected("audio, which carries a sample rate", *this);
  AudioInfo info = audio_;
  if (padded())
    info.lengths =
        lengths_.per_item(tensor().dim() < 3 ? lengths_.ends().size(0) : tensor().size(0));
  return info;
}

Literal Value::literal() const {
  return std::visit(
      [this]<class T>(const T& data) -> Literal {
        if constexpr (std::is_same_v<T, Tensor>) {
          throw_expected("a number, a flag or text", *this);
        } else if constexpr (std::is_same_v<T, List>) {
          Literal::List elements;
          for (const Value& element : data) elements.push_back(element.literal());
          return elements;
        } else if constexpr (std::is_same_v<T, std::monostate>) {
          return {};
        } else {
          return data;
        }
      },
      data_);
}

Value Value::with_lengths(Lengths lengths) const {
  Value marked = *this;
  marked.lengths_ = std::move(lengths);
  return marked;
}

Value Value::with(Tensor tensor) const {
  if (!is_audio() && !padded()) return tensor;
  const auto& old = std::get<Tensor>(data_);
  const std::int64_t time = padded() ? lengths_.axis() : -1;
  const bool fits = tensor.dim() == old.dim() && tensor.size(time) == old.size(time) &&
                    (!padded() || at::is_expandable_to(lengths_.ends().sizes(), tensor.sizes()));
  if (!fits) return {std::move(tensor), {.rate = audio_.rate}};
  return Value(std::move(tensor), audio_).with_lengths(lengths_);
}

Value Value::map(const std::function<Tensor(const Tensor&)>& change) const {
  return map_values([&](const Value& value) { return value.with(change(value.tensor())); });
}

Value Value::map_values(const std::function<Value(const Value&)>& change) const {
  if (is_tensor()) return change(*this).along_items(item_axis_);
  if (!is_list()) return *this;
  List changed;
  for (const Value& element : list()) changed.push_back(element.map_values(change));
  return Value(std::move(changed)).along_items(item_axis_);
}

Value Value::along_items(std::int64_t axis) const {
  Value marked = *this;
  marked.item_axis_ = static_cast<int>(axis);
  return marked;
}

bool Value::holds_items() const {
  if (item_axis_ != no_axis) return is_tensor() || is_list();
  return is_list() && std::ranges::any_of(list(), &Value::holds_items);
}

std::string Value::describe() const {
  if (absent()) return "nothing";
  if (is_list()) return fmt::format("a list of {}", list().size());
  if (is_text()) return "the text " + literal().str();
  if (is_scalar()) return "the value " + literal().str();
  const std::string shape = fmt::format("[{}]", fmt::join(tensor().sizes().vec(), ", "));
  return is_audio() ? fmt::format("audio {} at {} Hz", shape, audio_.rate) : "a tensor " + shape;
}

bool all_finite(const Value& value) {
  if (value.is_list()) return std::ranges::all_of(value.list(), all_finite);
  if (!value.is_tensor()) return !value.is_scalar() || std::isfinite(value.number());
  // A finite sum settles it in one quick pass; a sum may also overflow, though.
  const Tensor tensor = value.tensor().detach();
  return tensor.sum().isfinite().item<bool>() || tensor.isfinite().all().item<bool>();
}

}  // namespace flowrun
