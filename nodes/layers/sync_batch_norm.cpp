#include "nodes/layers/sync_batch_norm.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/diagnostic.h"
#include "runtime/batch_share.h"

namespace flowrun {

Tensor normalize_across_ranks(const Tensor& input, const Tensor& running_mean,
                              const Tensor& running_variance, double momentum,
                              const Lengths& lengths, double epsilon) {
  const BatchShare& share = BatchShare::current();
  std::vector<std::int64_t> axes(input.dim());
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + 1);
  const Tensor values = input.to(at::kFloat);
  auto count = static_cast<double>(share.global_count(input.numel() / input.size(1)));
  double valid_share = 1;
  if (lengths) {
    valid_share = share.mean(lengths.ends().mean(at::kDouble)).item<double>() /
                  static_cast<double>(input.size(lengths.axis()));
    count *= valid_share;
  }
  const auto by_channel = [&](const Tensor& all) {
    const Tensor mean = share.mean(lengths.filled(all).mean(axes, /*keepdim=*/true));
    return lengths ? mean / valid_share : mean;
  };
  const Tensor mean = by_channel(values);
  const Tensor centred = values - mean;
  const Tensor variance = by_channel(centred.square());
  if (running_mean.defined()) {
    running_mean.lerp_(mean.detach().flatten(), momentum);
    running_variance.lerp_(variance.detach().flatten() * (count / std::max(count - 1, 1.0)),
                           momentum);
  }
  return centred * (variance + epsilon).rsqrt();
}

SyncBatchNorm::SyncBatchNorm(const Scope& scope, std::int64_t channels)
    : weight_(scope.parameter("weight", at::ones({channels}))),
      bias_(scope.parameter("bias", at::zeros({channels}))),
      mean_(scope.buffer("running_mean", at::zeros({channels}), ModelTensor::Role::lasting_buffer)),
      variance_(
          scope.buffer("running_var", at::ones({channels}), ModelTensor::Role::lasting_buffer)),
      batches_(scope.buffer("num_batches_tracked", at::zeros({}, at::kLong),
                            ModelTensor::Role::lasting_buffer)) {}

Tensor SyncBatchNorm::operator()(const Tensor& input, bool training) const {
  if (!training) {
    return at::addcmul(bias_, input.to(at::kFloat) - mean_,
                       weight_ * (variance_ + batch_norm_epsilon).rsqrt());
  }
  if (BatchShare::current().global_count(input.size(0)) < 2)
    throw InputError("batch norm cannot train on a batch of one item");
  batches_.add_(1);
  return at::addcmul(bias_, normalize_across_ranks(input, mean_, variance_, /*momentum=*/0.1),
                     weight_);
}

}  // namespace flowrun
