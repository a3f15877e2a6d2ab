#include "nodes/layers/lstm.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>
#include <fmt/format.h>

#include <cmath>
#include <string>

namespace flowrun {

Lstm::Lstm(const Scope& scope, std::int64_t width, std::int64_t layers, bool zero_biases)
    : layers_(layers) {
  const double bound = 1 / std::sqrt(width);
  const std::int64_t gates = 4 * width;
  const auto add = [&](const std::string& name, at::IntArrayRef shape, bool zero) {
    weights_.push_back(scope.parameter(
        name, zero ? at::zeros(shape) : scope.random(name).uniform(shape, -bound, bound)));
  };
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    add(fmt::format("weight_ih_l{}", layer), {gates, width}, false);
    add(fmt::format("weight_hh_l{}", layer), {gates, width}, false);
    add(fmt::format("bias_ih_l{}", layer), {gates}, zero_biases);
    add(fmt::format("bias_hh_l{}", layer), {gates}, zero_biases);
  }
}

Tensor Lstm::operator()(const Tensor& input) const {
  const Tensor zeros = at::zeros({layers_, input.size(1), input.size(2)}, input.options());
  // Without dropout, `train` only tells the backend to keep what its backward needs.
  return std::get<0>(at::lstm(input, {zeros, zeros}, weights_, /*has_biases=*/true, layers_,
                              /*dropout=*/0, /*train=*/at::GradMode::is_enabled(),
                              /*bidirectional=*/false, /*batch_first=*/false));
}

}  // namespace flowrun
