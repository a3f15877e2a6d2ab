#include "core/expr/functions.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/expr/host.h"

namespace flowrun {
namespace {

using host::Args;
using host::real;
using OnHost = Literal (*)(Args);

FunctionSpec elementwise(std::string_view name, int args, std::string_view usage,
                         std::string_view help, OnHost evaluate) {
  return {name, Sharding::elementwise, args, args, usage, help, false, false, evaluate};
}

Literal larger_of(const Literal& a, const Literal& b) {
  return host::extreme(Literal::List{a, b}, true);
}

Literal at_most(Args a) { return host::less(a[0], a[1]) || host::equal(a[0], a[1]); }

Literal sign_of(Args a) {
  const int sign = (real(a[0]) > 0 ? 1 : 0) - (real(a[0]) < 0 ? 1 : 0);
  return a[0].is<double>() ? Literal(static_cast<double>(sign)) : Literal(sign);
}

Literal softplus_of(Args a) {
  return std::max(real(a[0]), 0.0) + std::log1p(std::exp(-std::abs(real(a[0]))));
}

std::vector<FunctionSpec> operators() {
  return {
      elementwise("+", 2, "a + b", "Sum; also joins two texts or two lists.", host::add),
      elementwise("-", 2, "a - b", "Difference.", host::subtract),
      elementwise("*", 2, "a * b", "Product.", host::multiply),
      elementwise("/", 2, "a / b", "Quotient, never an integer.", host::divide),
      elementwise("//", 2, "a // b", "Quotient, rounded down.", host::floor_divide),
      elementwise("%", 2, "a % b", "Remainder, with the sign of b.", host::modulo),
      elementwise("**", 2, "a ** b", "Power.", host::power),
      elementwise("neg", 1, "-x", "Negative.", host::negate),
      elementwise("==", 2, "a == b", "Equal.",
                  [](Args a) -> Literal { return host::equal(a[0], a[1]); }),
      elementwise("!=", 2, "a != b", "Not equal.",
                  [](Args a) -> Literal { return !host::equal(a[0], a[1]); }),
      elementwise("<", 2, "a < b", "Less.",
                  [](Args a) -> Literal { return host::less(a[0], a[1]); }),
      elementwise("<=", 2, "a <= b", "Less or equal.", at_most),
      elementwise(">", 2, "a > b", "Greater.",
                  [](Args a) -> Literal { return host::less(a[1], a[0]); }),
      elementwise(">=", 2, "a >= b", "Greater or equal.",
                  [](Args a) { return at_most(Literal::List{a[1], a[0]}); }),
      elementwise("and", 2, "a and b", "b if a is true, else a.",
                  [](Args a) { return is_true(a[0]) ? a[1] : a[0]; }),
      elementwise("or", 2, "a or b", "a if a is true, else b.",
                  [](Args a) { return is_true(a[0]) ? a[0] : a[1]; }),
      elementwise("not", 1, "not x", "True if x is false.",
                  [](Args a) -> Literal { return !is_true(a[0]); }),
  };
}

std::vector<FunctionSpec> elementwise_functions() {
  return {
      elementwise("abs", 1, "abs(x)", "Absolute value.",
                  [](Args a) { return real(a[0]) < 0 ? host::negate(a) : a[0]; }),
      elementwise("sqrt", 1, "sqrt(x)", "Square root.",
                  [](Args a) -> Literal { return std::sqrt(real(a[0])); }),
      elementwise("exp", 1, "exp(x)", "e to the power x.",
                  [](Args a) -> Literal { return std::exp(real(a[0])); }),
      elementwise("log", 1, "log(x)", "Natural logarithm.",
                  [](Args a) -> Literal { return std::log(real(a[0])); }),
      elementwise("log2", 1, "log2(x)", "Logarithm to base 2.",
                  [](Args a) -> Literal { return std::log2(real(a[0])); }),
      elementwise("log10", 1, "log10(x)", "Logarithm to base 10.",
                  [](Args a) -> Literal { return std::log10(real(a[0])); }),
      elementwise("sin", 1, "sin(x)", "Sine.",
                  [](Args a) -> Literal { return std::sin(real(a[0])); }),
      elementwise("cos", 1, "cos(x)", "Cosine.",
                  [](Args a) -> Literal { return std::cos(real(a[0])); }),
      elementwise("tanh", 1, "tanh(x)", "Hyperbolic tangent.",
                  [](Args a) -> Literal { return std::tanh(real(a[0])); }),
      elementwise("sigmoid", 1, "sigmoid(x)", "1 / (1 + exp(-x)).",
                  [](Args a) -> Literal { return 1 / (1 + std::exp(-real(a[0]))); }),
      elementwise("softplus", 1, "softplus(x)", "log(1 + exp(x)).", softplus_of),
      elementwise(
          "relu", 1, "relu(x)", "max(x, 0).",
          [](Args a) { return larger_of(a[0], a[0].is<double>() ? Literal(0.0) : Literal(0)); }),
      elementwise("sign", 1, "sign(x)", "-1, 0 or 1.", sign_of),
      elementwise("isnan", 1, "isnan(x)", "True for NaN.",
                  [](Args a) -> Literal { return std::isnan(real(a[0])); }),
      elementwise("isfinite", 1, "isfinite(x)", "False for NaN and infinities.",
                  [](Args a) -> Literal { return std::isfinite(real(a[0])); }),
  };
}

std::vector<FunctionSpec> selecting_functions() {
  return {
      elementwise(
          "floor", 1, "floor(x)", "Rounds down.",
          [](Args a) { return host::rounded(a[0], [](double x) { return std::floor(x); }); }),
      elementwise(
          "ceil", 1, "ceil(x)", "Rounds up.",
          [](Args a) { return host::rounded(a[0], [](double x) { return std::ceil(x); }); }),
      elementwise(
          "round", 1, "round(x)", "Rounds to the nearest integer, halves to the even one.",
          [](Args a) { return host::rounded(a[0], [](double x) { return std::nearbyint(x); }); }),
      {"min", Sharding::minimum, 1, 2, "min(a[, b])",
       "The smaller of two, or the least of a list or tensor.", false, false,
       [](Args a) { return host::extreme(a, false); }},
      {"max", Sharding::maximum, 1, 2, "max(a[, b])",
       "The larger of two, or the greatest of a list or tensor.", false, false,
       [](Args a) { return host::extreme(a, true); }},
      elementwise(
          "clamp", 3, "clamp(x, low, high)", "x, held between two bounds.",
          [](Args a) { return host::extreme(Literal::List{larger_of(a[0], a[1]), a[2]}, false); }),
      elementwise(
          "lerp", 3, "lerp(a, b, t)", "a + t * (b - a).",
          [](Args a) -> Literal { return real(a[0]) + real(a[2]) * (real(a[1]) - real(a[0])); }),
      elementwise("where", 3, "where(condition, a, b)", "a where the condition holds, else b.",
                  [](Args a) { return is_true(a[0]) ? a[1] : a[2]; }),
      {"len", Sharding::length, 1, 1, "len(x)", "The length of a list or text.", false, false,
       host::length},
      {"strides", Sharding::gathers, 1, 1, "strides(hop)",
       "Up to four factors of a hop, the largest first, by which a decoder can upsample.", false,
       false, host::strides},
      {"contains", Sharding::gathers, 2, 2, "contains(list, x)",
       "True if the list or text holds x.", false, false, host::contains},
  };
}

std::vector<FunctionSpec> tensor_functions() {
  return {
      {"mean", Sharding::mean, 1, 2, "mean(x[, axis])",
       "The mean of all elements, or along an axis."},
      {"sum", Sharding::sum, 1, 2, "sum(x[, axis])", "The sum of all elements, or along an axis."},
      {"rms", Sharding::rms, 1, 1, "rms(x)", "The root of the mean square."},
      {"norm", Sharding::norm, 1, 1, "norm(x)", "The root of the sum of squares."},
      {"std", Sharding::deviation, 1, 1, "std(x)", "The standard deviation."},
      {.name = "detach",
       .rule = Sharding::elementwise,
       .min_args = 1,
       .max_args = 1,
       .usage = "detach(x)",
       .help = "x, without a gradient.",
       .stops_gradient = true},
      {"audio", Sharding::elementwise, 2, 2, "audio(x, rate)",
       "The tensor x as audio at that sample rate, with time along its last axis."},
      {"flip", Sharding::along_axis, 2, 2, "flip(x, axis)", "x, reversed along an axis."},
      {"cat", Sharding::concatenate, 2, 2, "cat(list, axis)", "Tensors joined along an axis."},
      {"stack", Sharding::stack, 2, 2, "stack(list, axis)", "Tensors joined along a new axis."},
      {"chunk", Sharding::chunk, 3, 3, "chunk(x, parts, index)",
       "One of equal parts of the first axis."},
      {"slice", Sharding::along_axis, 4, 4, "slice(x, axis, start, stop)",
       "A range along an axis."},
      {"reshape", Sharding::reshape, 2, 2, "reshape(x, shape)",
       "The elements of x in another shape."},
      {"transpose", Sharding::transpose, 3, 3, "transpose(x, a, b)", "x, with two axes swapped."},
      {.name = "size",
       .rule = Sharding::length,
       .min_args = 2,
       .max_args = 2,
       .usage = "size(x, axis)",
       .help = "The length of an axis.",
       .stops_gradient = true},
      {"at", Sharding::element, 2, 2, "at(x, index)",
       "One element of a list, or of a tensor's first axis."},
      {"zeros", Sharding::fills_first, 1, 1, "zeros(shape)", "A tensor of zeros."},
      {"ones", Sharding::fills_first, 1, 1, "ones(shape)", "A tensor of ones."},
  };
}

std::vector<FunctionSpec> drawing_functions() {
  return {
      {"random", Sharding::gathers, 0, 1, "random([key])",
       "A number from 0 up to 1; the same for the same key.", true},
      {"uniform", Sharding::fills_third, 2, 3, "uniform(low, high[, shape])",
       "A uniform number, or a tensor of them.", true},
      {"normal", Sharding::fills_first, 1, 2, "normal(shape[, key])",
       "A tensor of standard normal numbers; the same for the same key.", true},
      {"normal_like", Sharding::fills_like, 1, 1, "normal_like(x)",
       "Standard normal numbers in the shape of x.", true, true},
      {"choice", Sharding::element, 1, 1, "choice(list)", "One element, each as likely.", true},
  };
}

}  // namespace

std::span<const FunctionSpec> all_functions() {
  static const std::vector<FunctionSpec> functions = [] {
    std::vector<FunctionSpec> all;
    for (const auto& group : {operators(), elementwise_functions(), selecting_functions(),
                              tensor_functions(), drawing_functions()}) {
      all.insert(all.end(), group.begin(), group.end());
    }
    return all;
  }();
  return functions;
}

const FunctionSpec* find_function(std::string_view name) {
  const auto functions = all_functions();
  const auto found = std::ranges::find(functions, name, &FunctionSpec::name);
  return found == functions.end() ? nullptr : &*found;
}

bool is_true(const Literal& value) {
  if (value.is<bool>()) return value.as<bool>();
  if (value.is_number()) return value.number() != 0;
  if (value.is<std::string>()) return !value.as<std::string>().empty();
  if (value.is<Literal::List>()) return !value.as<Literal::List>().empty();
  return !value.is<Literal::None>();
}

}  // namespace flowrun
