#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <map>

#include "runtime/batch_share.h"
#include "runtime/transfer.h"

namespace flowrun {

Tensor all_reduce_gradients(std::vector<Tensor>& gradients, Tensor& loss,
                            const std::vector<Tensor>& parameters, const BatchShare& share) {
  const at::NoGradGuard no_grad;
  std::vector<float> has_gradient;
  std::map<at::ScalarType, std::vector<Tensor*>> by_type;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    has_gradient.push_back(gradients[i].defined() ? 1 : 0);
    if (!gradients[i].defined()) gradients[i] = at::zeros_like(parameters[i]);
    by_type[gradients[i].scalar_type()].push_back(&gradients[i]);
  }
  Tensor used = to_device(at::tensor(has_gradient), loss.device());
  by_type[at::kFloat].push_back(&loss);
  by_type[at::kFloat].push_back(&used);

  for (const auto& [type, tensors] : by_type) {
    std::vector<Tensor> flat;
    for (const Tensor* tensor : tensors) flat.push_back(tensor->reshape({-1}));
    const Tensor means = share.mean(at::cat(flat));
    std::int64_t offset = 0;
    for (Tensor* tensor : tensors) {
      *tensor = means.narrow(0, offset, tensor->numel()).view(tensor->sizes());
      offset += tensor->numel();
    }
  }
  return used;
}

}  // namespace flowrun
