#include "nodes/loss/fused_distance.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <vector>

#include "nodes/kernels/eligible.h"
#include "nodes/kernels/floats.h"
#include "nodes/kernels/loss/distance.h"
#include "runtime/parallel.h"

namespace flowrun {
namespace {

constexpr std::int64_t distance_grain = 1 << 16;

/// Sums fixed pieces and then adds those in order, so the thread count does not matter.
kernels::AbsoluteSums sum_distance(const Tensor& target, const Tensor& values) {
  constexpr std::int64_t piece = 4096;
  const auto kernel = FLOWRUN_KERNEL(kernels::instruction_set(), kernels::absolute_sums);
  const auto* const wanted = kernels::floats_of(target);
  const auto* const given = kernels::floats_of(values);
  const std::int64_t size = values.numel();
  std::vector<kernels::AbsoluteSums> pieces((size + piece - 1) / piece);
  parallel_for(std::ssize(pieces), distance_grain / piece,
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t n = begin; n < end; ++n) {
                   const std::int64_t first = n * piece;
                   pieces[n] = kernel(wanted + first, given + first, std::min(piece, size - first));
                 }
               });
  kernels::AbsoluteSums total;
  for (const kernels::AbsoluteSums& sums : pieces) {
    total.difference += sums.difference;
    total.target += sums.target;
  }
  return total;
}

Tensor distance_gradient(const Tensor& target, const Tensor& values, float scale) {
  const auto kernel = FLOWRUN_KERNEL(kernels::instruction_set(), kernels::scaled_signs);
  Tensor gradient = at::empty_like(values);
  const auto* const wanted = kernels::floats_of(target);
  const auto* const given = kernels::floats_of(values);
  auto* const result = gradient.data_ptr<float>();
  parallel_for(values.numel(), distance_grain, [&](std::int64_t begin, std::int64_t end) {
    kernel(wanted + begin, given + begin, scale, result + begin, end - begin);
  });
  return gradient;
}

struct FusedDistance : torch::autograd::Function<FusedDistance> {
  static std::vector<Tensor> forward(torch::autograd::AutogradContext* context,
                                     const Tensor& target, const Tensor& values) {
    const kernels::AbsoluteSums sums = sum_distance(target, values);
    const auto size = static_cast<double>(values.numel());
    const Tensor magnitude = at::scalar_tensor(sums.target / size, at::kFloat);
    context->save_for_backward({target, values});
    context->mark_non_differentiable({magnitude});
    return {at::scalar_tensor(sums.difference / size, at::kFloat), magnitude};
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& gradients) {
    const std::vector<Tensor> saved = context->get_saved_variables();
    const Tensor& target = saved[0];
    const Tensor& values = saved[1];
    const Tensor scale = gradients[0] / values.numel();
    if (at::GradMode::is_enabled() || !kernels::eligible({scale})) {
      return {Tensor(), (values.detach() - target).sign() * scale};
    }
    return {Tensor(), distance_gradient(target, values, scale.item<float>())};
  }
};

}  // namespace

bool can_fuse_distance(const Tensor& target, const Tensor& values) {
  return kernels::eligible({target, values}) && values.is_non_overlapping_and_dense() &&
         target.strides() == values.strides();
}

Distance fused_distance(const Tensor& target, const Tensor& values) {
  const std::vector<Tensor> means = FusedDistance::apply(target.detach(), values);
  // Autograd runs the newest step first, and so would hold the gradients of all of a network's
  // features at once. With the age of its feature, each is made just before it is used.
  if (means[0].grad_fn() && values.grad_fn()) {
    means[0].grad_fn()->set_sequence_nr(values.grad_fn()->sequence_nr());
  }
  return {.mean = means[0], .target_magnitude = means[1]};
}

}  // namespace flowrun
