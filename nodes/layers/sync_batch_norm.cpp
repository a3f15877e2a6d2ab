#include "nodes/layers/sync_batch_norm.h"

#include <ATen/ATen.h>

#include "core/diagnostic.h"
#include "runtime/ranks/batch_share.h"

namespace flowrun {

SyncBatchNorm::SyncBatchNorm(const Scope& scope, std::int64_t channels)
    : weight_(scope.parameter("weight", at::ones({channels}))),
      bias_(scope.parameter("bias", at::zeros({channels}))),
      mean_(scope.buffer("running_mean", at::zeros({channels}), ModelTensor::Role::lasting_buffer)),
      variance_(
          scope.buffer("running_var", at::ones({channels}), ModelTensor::Role::lasting_buffer)),
      batches_(scope.buffer("num_batches_tracked", at::zeros({}, at::kLong),
                            ModelTensor::Role::lasting_buffer)) {}

Tensor SyncBatchNorm::operator()(const Tensor& input, bool training) const {
  constexpr double momentum = 0.1;
  constexpr double eps = 1e-5;
  const Tensor values = input.to(at::kFloat);
  if (!training) return at::addcmul(bias_, values - mean_, weight_ * (variance_ + eps).rsqrt());
  const BatchShare& share = BatchShare::current();
  const auto items = static_cast<double>(share.whole_count(values.size(0)));
  if (items < 2) throw InputError("batch norm cannot train on a batch of one item");
  const Tensor mean = share.mean(values.mean(0));
  const Tensor centred = values - mean;
  const Tensor variance = share.mean(centred.square().mean(0));
  mean_.lerp_(mean.detach(), momentum);
  variance_.lerp_(variance.detach() * (items / (items - 1)), momentum);
  batches_.add_(1);
  return at::addcmul(bias_, centred, weight_ * (variance + eps).rsqrt());
}

}  // namespace flowrun
