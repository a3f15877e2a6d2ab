#include "nodes/layers/learned_fourier.h"

#include <ATen/ATen.h>

#include <numbers>

#include "nodes/layers/full_precision.h"
#include "nodes/layers/layer_parts.h"
#include "runtime/registry.h"

namespace flowrun {

namespace {

const Register<LearnedFourier> learned_fourier_type;

}  // namespace

LayerSpec LearnedFourier::spec() {
  return {
      "learned_fourier",
      "Describes each number of [batch] by itself, and by sines and cosines of learned frequencies",
      {out_option()},
      [](const Options& options, const auto& /*wires*/, const ReportError& report_error) {
        if (options.integer("out") % 2 == 0)
          report_error("out", "out must be odd", "take one more, for the number itself");
      }};
}

LearnedFourier::LearnedFourier(const Scope& scope, std::int64_t half)
    : frequencies_(scope.parameter("weights", scope.random("weights").normal({half}))) {
  declare(scope, "learned_fourier");
}

Value LearnedFourier::forward(const Value& input, const LayerCall& /*call*/) const {
  const FullPrecision full_precision;
  const Tensor column = input.tensor().to(frequencies_.device(), at::kFloat).unsqueeze(1);
  const Tensor angles = column * frequencies_ * (2 * std::numbers::pi);
  return at::cat({column, angles.sin(), angles.cos()}, 1);
}

}  // namespace flowrun
