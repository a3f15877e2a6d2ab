#include "runtime/expr/tensor_functions.h"

#include <ATen/ATen.h>
#include <ATen/ExpandUtils.h>
#include <ATen/ScalarOps.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "runtime/expr/padded_functions.h"
#include "runtime/transfer.h"

namespace flowrun {
namespace {

using Args = const Value::List&;
using Elementwise = Tensor (*)(const std::vector<Tensor>&);
using Function = Value (*)(Args, FunctionContext&);

/// A host number becomes a scalar that takes the other operand's type and device, as in PyTorch.
Tensor operand(const Value& value) {
  if (!value.is_scalar()) return value.tensor();
  const Literal number = value.literal();
  if (number.is<double>()) return at::native::wrapped_scalar_tensor(number.number());
  return number.is<bool>() ? value.tensor() : at::native::wrapped_scalar_tensor(value.integer());
}

Tensor floating(const Tensor& tensor) {
  return tensor.is_floating_point() || tensor.is_complex() ? tensor : tensor.to(at::kFloat);
}

Tensor power(const Tensor& base, const Tensor& exponent) {
  const bool number = exponent.unsafeGetTensorImpl()->is_wrapped_number();
  return number ? at::pow(base, exponent.item()) : at::pow(base, exponent);
}

/// `at::where` would copy a host number to the device, and wait for that.
Tensor choose(const Tensor& condition, const Tensor& chosen, const Tensor& other) {
  std::vector<Tensor> all = on_one_device({condition, chosen, other});
  const at::ScalarType type = at::result_type(chosen, other);
  return at::where(all[0], all[1].to(type), all[2].to(type));
}

const std::map<std::string_view, Elementwise>& elementwise_functions() {
  using X = const std::vector<Tensor>&;
  static const std::map<std::string_view, Elementwise> functions{
      {"+", [](X x) { return x[0] + x[1]; }},
      {"-", [](X x) { return x[0] - x[1]; }},
      {"*", [](X x) { return x[0] * x[1]; }},
      {"/", [](X x) { return x[0] / x[1]; }},
      {"//", [](X x) { return at::div(x[0], x[1], "floor"); }},
      {"%", [](X x) { return at::remainder(x[0], x[1]); }},
      {"**", [](X x) { return power(x[0], x[1]); }},
      {"neg", [](X x) { return -x[0]; }},
      {"==", [](X x) { return x[0] == x[1]; }},
      {"!=", [](X x) { return x[0] != x[1]; }},
      {"<", [](X x) { return x[0] < x[1]; }},
      {"<=", [](X x) { return x[0] <= x[1]; }},
      {">", [](X x) { return x[0] > x[1]; }},
      {">=", [](X x) { return x[0] >= x[1]; }},
      {"and", [](X x) { return at::logical_and(x[0], x[1]); }},
      {"or", [](X x) { return at::logical_or(x[0], x[1]); }},
      {"not", [](X x) { return at::logical_not(x[0]); }},
      {"abs", [](X x) { return x[0].abs(); }},
      {"sqrt", [](X x) { return x[0].sqrt(); }},
      {"exp", [](X x) { return x[0].exp(); }},
      {"log", [](X x) { return x[0].log(); }},
      {"log2", [](X x) { return x[0].log2(); }},
      {"log10", [](X x) { return x[0].log10(); }},
      {"sin", [](X x) { return x[0].sin(); }},
      {"cos", [](X x) { return x[0].cos(); }},
      {"tanh", [](X x) { return x[0].tanh(); }},
      {"sigmoid", [](X x) { return x[0].sigmoid(); }},
      {"softplus", [](X x) { return at::softplus(x[0]); }},
      {"relu", [](X x) { return x[0].relu(); }},
      {"sign", [](X x) { return x[0].sign(); }},
      {"floor", [](X x) { return x[0].floor(); }},
      {"ceil", [](X x) { return x[0].ceil(); }},
      {"round", [](X x) { return x[0].round(); }},
      {"isnan", [](X x) { return x[0].isnan(); }},
      {"isfinite", [](X x) { return x[0].isfinite(); }},
      {"detach", [](X x) { return x[0].detach(); }},
      {"min", [](X x) { return x.size() == 1 ? x[0].min() : at::minimum(x[0], x[1]); }},
      {"max", [](X x) { return x.size() == 1 ? x[0].max() : at::maximum(x[0], x[1]); }},
      {"clamp", [](X x) { return at::minimum(at::maximum(x[0], x[1]), x[2]); }},
      {"lerp", [](X x) { return x[0] + (x[1] - x[0]) * x[2]; }},
      {"where", [](X x) { return choose(x[0].to(at::kBool), x[1], x[2]); }},
  };
  return functions;
}

/// The result's padding is zeros, whatever the function makes of it, and sends no gradient back.
Value call_on_padded(Elementwise function, Args args, std::vector<Tensor> operands) {
  std::vector<std::int64_t> shape;
  for (const Tensor& each : operands) shape = at::infer_size(shape, each.sizes());
  const Lengths lengths = elementwise_lengths(args, shape);
  for (Tensor& each : operands) {
    if (lengths && each.requires_grad()) each = lengths.filled(each.expand(shape));
  }
  return Value(lengths.filled(function(operands))).with_lengths(lengths);
}

/// Arithmetic on audio gives audio.
Value call_elementwise(Elementwise function, Args args) {
  std::vector<Tensor> operands;
  for (const Value& arg : args) operands.push_back(operand(arg));
  if (std::ranges::any_of(operands,
                          [](const Tensor& one) { return one.is_cpu() && one.dim() > 0; })) {
    const at::Device device = device_among(operands);
    for (Tensor& each : operands) each = each.dim() > 0 ? to_device(each, device) : each;
  }
  Value result = std::ranges::any_of(args, &Value::padded)
                     ? call_on_padded(function, args, operands)
                     : function(operands);
  for (const Value& arg : args) {
    if (arg.is_audio() && arg.tensor().sizes() == result.tensor().sizes())
      return arg.with(result.tensor()).with_lengths(result.lengths());
  }
  return result;
}

std::vector<std::int64_t> shape_of(const Value& list) {
  std::vector<std::int64_t> shape;
  for (const Value& size : list.list()) shape.push_back(size.integer());
  return shape;
}

/// Rearranged audio keeps its rate.
Value rearranged(const Value& source, Tensor result) {
  return {std::move(result), {.rate = source.is_audio() ? source.audio().rate : 0}};
}

Value as_audio(Args a) {
  const std::int64_t rate = a[1].integer();
  if (!a[0].is_tensor() || a[0].tensor().dim() < 2 || !a[0].tensor().is_floating_point() ||
      rate < 1) {
    throw std::invalid_argument(fmt::format(
        "audio() takes real numbers [..., channels, samples] and a rate above 0, not {} and {}",
        a[0].describe(), rate));
  }
  return Value(a[0].tensor(), {.rate = rate}).with_lengths(a[0].lengths());
}

Value element_at(Args a, FunctionContext& /*context*/) {
  const std::int64_t index = a[1].integer();
  if (!a[0].is_list()) return a[0].tensor().select(0, index);
  const std::int64_t size = std::ssize(a[0].list());
  if (index < -size || index >= size) {
    throw std::invalid_argument(fmt::format("at(): {} has no index {}", a[0].describe(), index));
  }
  return a[0].list()[(index + size) % size];
}

Value equal_part(Args a, FunctionContext& /*context*/) {
  const Tensor whole = a[0].tensor();
  const std::int64_t parts = a[1].integer();
  if (parts < 1 || whole.size(0) % parts != 0) {
    throw std::invalid_argument(
        fmt::format("chunk(): {} does not divide into {} equal parts", a[0].describe(), parts));
  }
  const std::int64_t rows = whole.size(0) / parts;
  return rearranged(a[0], whole.narrow(0, a[2].integer() * rows, rows));
}

Value draw_uniform(Args a, FunctionContext& context) {
  if (a.size() == 2) return context.random.uniform(a[0].number(), a[1].number());
  return context.random.uniform(shape_of(a[2]), a[0].number(), a[1].number(), context.device);
}

Value draw_normal(Args a, FunctionContext& context) {
  const std::vector<std::int64_t> shape = shape_of(a[0]);
  return a.size() == 1 ? context.random.normal(shape, context.device)
                       : context.stream.at(a[1].literal().str()).normal(shape, context.device);
}

const std::map<std::string_view, Function>& shaping_and_drawing_functions() {
  using C = FunctionContext&;
  static const std::map<std::string_view, Function> functions{
      {"mean",
       [](Args a, C) -> Value {
         return a.size() == 1 ? floating(a[0].tensor()).mean()
                              : floating(a[0].tensor()).mean(a[1].integer());
       }},
      {"sum",
       [](Args a, C) -> Value {
         return a.size() == 1 ? a[0].tensor().sum() : a[0].tensor().sum(a[1].integer());
       }},
      // Through the norm, whose gradient is finite on silence.
      {"rms",
       [](Args a, C) -> Value {
         return floating(a[0].tensor()).norm() /
                std::sqrt(static_cast<double>(a[0].tensor().numel()));
       }},
      {"norm", [](Args a, C) -> Value { return floating(a[0].tensor()).norm(); }},
      {"std", [](Args a, C) -> Value { return floating(a[0].tensor()).std(); }},
      {"len",
       [](Args a, C) -> Value {
         return a[0].is_list() ? std::int64_t{std::ssize(a[0].list())} : a[0].tensor().size(0);
       }},
      {"size", [](Args a, C) -> Value { return a[0].tensor().size(a[1].integer()); }},
      {"at", element_at},
      {"chunk", equal_part},
      {"flip", [](Args a, C) { return rearranged(a[0], a[0].tensor().flip(a[1].integer())); }},
      {"slice",
       [](Args a, C) {
         return rearranged(a[0],
                           a[0].tensor().slice(a[1].integer(), a[2].integer(), a[3].integer()));
       }},
      {"cat",
       [](Args a, C) {
         Tensor joined = at::cat(on_one_device(a[0].tensors()), a[1].integer());
         return rearranged(a[0].list().front(), std::move(joined));
       }},
      {"stack",
       [](Args a, C) -> Value { return at::stack(on_one_device(a[0].tensors()), a[1].integer()); }},
      {"reshape", [](Args a, C) -> Value { return a[0].tensor().reshape(shape_of(a[1])); }},
      {"transpose",
       [](Args a, C) -> Value { return a[0].tensor().transpose(a[1].integer(), a[2].integer()); }},
      {"zeros", [](Args a, C c) -> Value { return at::zeros(shape_of(a[0]), c.device); }},
      {"ones", [](Args a, C c) -> Value { return at::ones(shape_of(a[0]), c.device); }},
      {"random",
       [](Args a, C c) -> Value {
         return a.empty() ? c.random.uniform() : c.stream.at(a[0].literal().str()).uniform();
       }},
      {"uniform", draw_uniform},
      {"normal", draw_normal},
      {"normal_like",
       [](Args a, C c) {
         const Tensor like = floating(a[0].tensor());
         return a[0].with(c.random.normal(like.sizes(), like.device()).to(like.dtype()));
       }},
      {"choice", [](Args a, C c) { return a[0].list()[c.random.below(std::ssize(a[0].list()))]; }},
  };
  return functions;
}

}  // namespace

bool has_tensor_function(std::string_view name) {
  return name == "audio" || elementwise_functions().contains(name) ||
         shaping_and_drawing_functions().contains(name);
}

Value call_tensor_function(std::string_view name, Args args, FunctionContext& context) {
  if (!has_tensor_function(name)) {
    throw std::invalid_argument(fmt::format("{}() does not take tensors", name));
  }
  if (name == "audio") return as_audio(args);
  if (const std::optional<Value> reduced = reduce_padded(name, args)) return *reduced;
  if (const std::optional<Value> mixed = mix_padded(name, args)) return *mixed;
  const auto elementwise = elementwise_functions().find(name);
  if (elementwise != elementwise_functions().end())
    return call_elementwise(elementwise->second, args);
  return rearrange_padded(name, args, shaping_and_drawing_functions().at(name)(args, context));
}

}  // namespace flowrun
