#include <ATen/ATen.h>

#include "nodes/layers/function_layer.h"
#include "nodes/layers/layer_parts.h"

namespace flowrun {
namespace {

Timing elementwise_timing(const Options& /*options*/) { return {}; }

void add_activation(std::string type, std::string help, Tensor (*function)(const Tensor&)) {
  add_function_layer(
      {std::move(type), std::move(help)},
      [function](const Value& x, const Options&, const LayerCall&) {
        return x.with(function(x.tensor()));
      },
      elementwise_timing);
}

Value leaky_relu_layer(const Value& input, const Options& options, const LayerCall& /*call*/) {
  return input.with(at::leaky_relu(input.tensor(), options.number("slope")));
}

Value softmax_layer(const Value& input, const Options& options, const LayerCall& /*call*/) {
  const std::int64_t axis = options.integer("axis");
  const bool in_time = input.padded() && !lengths_unless_along(input, axis);
  const Tensor scores =
      in_time ? input.lengths().filled(input.tensor(), below_all) : input.tensor();
  return input.with(at::softmax(scores, axis));
}

Value dropout_layer(const Value& value, const Options& options, const LayerCall& call) {
  const double p = options.number("p");
  if (!call.training || p == 0) return value;
  const Tensor input = value.tensor();
  const Tensor kept = call.random->uniform(input.sizes(), 0, 1, input.device()) >= p;
  return value.with(input * (kept.to(input.options()) / (1 - p)));
}

void check_dropout(const Options& options, const std::vector<std::string>& /*wires*/,
                   const ReportError& report_error) {
  if (options.number("p") == 1)
    report_error("p", "p = 1 drops everything", "take less, such as 0.5");
}

struct ActivationTypes {
  ActivationTypes() noexcept {
    using X = const Tensor&;
    add_activation("relu", "Gives max(x, 0)", [](X x) { return at::relu(x); });
    add_activation("elu", "Gives x above 0, and exp(x) - 1 below", [](X x) { return at::elu(x); });
    add_activation("gelu", "Gives x times the normal distribution function at x",
                   [](X x) { return at::gelu(x); });
    add_activation("silu", "Gives x * sigmoid(x)", [](X x) { return at::silu(x); });
    add_activation("tanh", "Gives the hyperbolic tangent", [](X x) { return at::tanh(x); });
    add_activation("sigmoid", "Gives 1 / (1 + exp(-x))", [](X x) { return at::sigmoid(x); });
    add_function_layer(
        {"leaky_relu",
         "Gives x above 0, and slope * x below",
         {{"slope", OptionKind::number, "The slope below zero", 0.01, between(0, 1)}}},
        leaky_relu_layer, elementwise_timing);
    add_function_layer(
        {"softmax",
         "Turns scores into shares along one axis",
         {{"axis", OptionKind::integer, "The axis that sums to 1", 1, between(-8, 8)}}},
        softmax_layer);
    add_function_layer(
        {"dropout",
         "In training, sets elements to zero by draws from the run's seed",
         {{"p", OptionKind::number, "The share that training sets to zero", 0.5, between(0, 1)}},
         check_dropout},
        dropout_layer, elementwise_timing);
  }
};

const ActivationTypes activation_types;

}  // namespace

}  // namespace flowrun
