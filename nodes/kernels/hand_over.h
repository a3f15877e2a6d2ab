#pragma once

#include <torch/csrc/autograd/autograd.h>

#include <functional>
#include <vector>

namespace flowrun::kernels {

/// What a kernel computes, in ATen's operations.
using AtenFormula = std::function<at::Tensor(const std::vector<at::Tensor>& inputs)>;

/// For a backward pass that records a tape: runs `formula` again, and returns gradients that can be
/// differentiated in turn. Those of inputs that need none are undefined.
inline std::vector<at::Tensor> taped_gradients(const AtenFormula& formula,
                                               std::vector<at::Tensor> inputs,
                                               const at::Tensor& output_gradient) {
  std::vector<at::Tensor> wanted;
  for (at::Tensor& input : inputs) {
    input = input.alias();  // Keeps out the paths through other uses of the same tensor.
    if (input.requires_grad()) wanted.push_back(input);
  }
  const std::vector<at::Tensor> found = torch::autograd::grad(
      {formula(inputs)}, wanted, {output_gradient}, /*retain_graph=*/true, /*create_graph=*/true);
  std::vector<at::Tensor> gradients;
  gradients.reserve(inputs.size());
  auto next = found.begin();
  for (const at::Tensor& input : inputs)
    gradients.push_back(input.requires_grad() ? *next++ : at::Tensor());
  return gradients;
}

}  // namespace flowrun::kernels
