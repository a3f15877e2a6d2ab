#pragma once

#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

#include <string>
#include <vector>

#include "runtime/random.h"

namespace flowrun::test {

/// `output`, and the gradients of a fixed random projection of it. With `twice`, the gradients of
/// those gradients' sum of squares take their place.
inline TensorMap with_derivatives(const Tensor& output, const std::vector<Tensor>& inputs,
                                  bool twice = false) {
  const Tensor weights = Random(1).normal({1, output.numel()}).view(output.sizes());
  std::vector<Tensor> gradients =
      torch::autograd::grad({(output * weights).sum()}, inputs, {}, twice, twice);
  if (twice) {
    Tensor penalty = output.sum();
    for (const Tensor& gradient : gradients) penalty = penalty + gradient.square().sum();
    gradients = torch::autograd::grad({penalty}, inputs);
  }
  TensorMap results{{"output", output.detach()}};
  for (std::size_t n = 0; n < inputs.size(); ++n)
    results["gradient " + std::to_string(n)] = gradients[n];
  return results;
}

}  // namespace flowrun::test
