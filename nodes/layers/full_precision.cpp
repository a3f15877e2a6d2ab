#include "nodes/layers/full_precision.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

namespace flowrun {
namespace {

struct PreciseProduct : torch::autograd::Function<PreciseProduct> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& left,
                            const at::Tensor& right) {
    const FullPrecision full_precision;
    context->save_for_backward(
        {right.requires_grad() ? left : at::Tensor(), left.requires_grad() ? right : at::Tensor()});
    return left.mm(right);
  }

  static std::vector<at::Tensor> backward(torch::autograd::AutogradContext* context,
                                          const std::vector<at::Tensor>& gradients) {
    const std::vector<at::Tensor> saved = context->get_saved_variables();
    return {context->needs_input_grad(0) ? apply(gradients[0], saved[1].t()) : at::Tensor(),
            context->needs_input_grad(1) ? apply(saved[0].t(), gradients[0]) : at::Tensor()};
  }
};

}  // namespace

at::Tensor precise_linear(const at::Tensor& input, const at::Tensor& weight,
                          const at::Tensor& bias) {
  const FullPrecision full_precision;
  if (input.is_cpu()) return at::linear(input, weight, bias);
  std::vector<std::int64_t> shape = input.sizes().vec();
  shape.back() = weight.size(0);
  const at::Tensor product =
      PreciseProduct::apply(input.reshape({-1, input.size(-1)}), weight.t()).view(shape);
  return bias.defined() ? product + bias : product;
}

}  // namespace flowrun
