#include "nodes/layers/layer_norm.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "nodes/layers/layer_parts.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

const Register<LayerNorm> layer_norm_type;
const Register<RmsNorm> rms_norm_type;

}  // namespace

LayerSpec LayerNorm::spec() {
  return {"layer_norm", "Normalizes over the last axis, then scales and shifts it", {in_option()}};
}

LayerNorm::LayerNorm(const Scope& scope, std::int64_t channels, double eps)
    : weight_(scope.parameter("weight", at::ones({channels}))),
      bias_(scope.parameter("bias", at::zeros({channels}))),
      eps_(eps) {
  declare(scope, fmt::format("layer_norm {}", channels));
}

Value LayerNorm::forward(const Value& input, const LayerCall& /*call*/) const {
  expect_width(input.tensor(), -1, weight_.size(0));
  return Value(at::layer_norm(input.tensor().to(weight_.dtype()), weight_.sizes(), weight_, bias_,
                              eps_))
      .with_lengths(lengths_unless_along(input, -1));
}

OnnxValue LayerNorm::to_onnx(const OnnxValue& input) const {
  return input.op("LayerNormalization", {weight_, bias_}, {{"epsilon", eps_}});
}

Tensor LayerNorm::over_time(const Tensor& signal, const Tensor& valid) const {
  const auto mean = [&](const Tensor& all) {
    if (!valid.defined()) return all.mean(1, /*keepdim=*/true, at::kFloat);
    return (all * valid).sum(1, /*keepdim=*/true, at::kFloat) / valid.sum(1, /*keepdim=*/true);
  };
  const Tensor centred = signal.to(at::kFloat) - mean(signal);
  const Tensor variance = mean(centred.square());
  return at::addcmul(bias_, centred, weight_ * (variance + eps_).rsqrt());
}

LayerSpec RmsNorm::spec() {
  return {
      "rms_norm",
      "Divides by the root of the mean square over the last axis, then scales it",
      {in_option(), {"eps", OptionKind::number, "It is added to the mean square", 1e-6, above(0)}}};
}

RmsNorm::RmsNorm(const Scope& scope, std::int64_t channels, double eps)
    : weight_(scope.parameter("weight", at::ones({channels}))), eps_(eps) {
  declare(scope, fmt::format("rms_norm {}", channels));
}

Value RmsNorm::forward(const Value& input, const LayerCall& /*call*/) const {
  const Tensor states = input.tensor();
  expect_width(states, -1, weight_.size(0));
  return input.with(weight_ *
                    (states * (states.square().mean(-1, /*keepdim=*/true) + eps_).rsqrt()));
}

}  // namespace flowrun
