#include "nodes/layers/batch_norm.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/diagnostic.h"
#include "nodes/layers/layer_parts.h"
#include "runtime/batch_share.h"
#include "runtime/recompute.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

const Register<BatchNorm> batch_norm_type;

}  // namespace

Tensor normalize_across_ranks(const Tensor& input, const BatchShare& share,
                              const Tensor& running_mean, const Tensor& running_variance,
                              double momentum, const Lengths& lengths, double epsilon) {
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

LayerSpec BatchNorm::spec() {
  return {"batch_norm",
          "Normalizes each channel of [batch, channels, ...] over the items of all ranks",
          {in_option(),
           {"momentum", OptionKind::number, "A batch's share in the running statistics", 0.1,
            between(0, 1)}}};
}

BatchNorm::BatchNorm(const Scope& scope, std::int64_t channels, double momentum,
                     ModelTensor::Role statistics)
    : momentum_(momentum),
      weight_(scope.parameter("weight", at::ones({channels}))),
      bias_(scope.parameter("bias", at::zeros({channels}))),
      mean_(scope.buffer("running_mean", at::zeros({channels}), statistics)),
      variance_(scope.buffer("running_var", at::ones({channels}), statistics)),
      batches_(scope.buffer("num_batches_tracked", at::zeros({}, at::kLong), statistics)) {
  // Streams do not train, and outside training it is elementwise.
  declare(scope, fmt::format("batch_norm {}", channels), Timing());
}

Value BatchNorm::forward(const Value& input, const LayerCall& call) const {
  const Tensor values = input.tensor();
  const std::int64_t channels = weight_.size(0);
  expect_width(values, 1, channels);
  if (call.training && call.share->global_count(values.numel()) == channels) {
    throw InputError(
        R"(one value has no variance, so a batch of one item cannot train; use larger batches, with last = "drop" or "fill")");
  }
  keep_tape();
  if (call.training) batches_.add_(1);
  const Lengths lengths = lengths_unless_along(input, 1);
  if (call.training && (lengths || call.share->split())) {
    std::vector<std::int64_t> shape(values.dim() - 1, 1);
    shape[0] = channels;
    const Tensor unit =
        normalize_across_ranks(values, *call.share, mean_, variance_, momentum_, lengths);
    return input.with(at::addcmul(bias_.view(shape), unit, weight_.view(shape)));
  }
  // ATen's fast path for channels-last signals, which convolutions give, needs four axes.
  const bool widens = values.dim() == 3;
  const Tensor output =
      at::batch_norm(widens ? values.unsqueeze(2) : values, weight_, bias_, mean_, variance_,
                     call.training, momentum_, batch_norm_epsilon, /*cudnn_enabled=*/true);
  return input.with(widens ? output.squeeze(2) : output);
}

}  // namespace flowrun
