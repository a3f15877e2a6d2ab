#include "runtime/precision.h"

#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>

#include <algorithm>

namespace flowrun {
namespace {

constexpr double least_loss_scale = 0x1p-8;
constexpr double greatest_loss_scale = 0x1p40;

}  // namespace

Autocast::Autocast(Precision precision, at::Device device)
    : device_(device.type()), turned_on_(precision != Precision::float32) {
  if (!turned_on_) return;
  // The cache would keep 16-bit weights from before an update.
  at::autocast::set_autocast_cache_enabled(false);
  at::autocast::set_autocast_dtype(device_,
                                   precision == Precision::bf16 ? at::kBFloat16 : at::kHalf);
  at::autocast::set_autocast_enabled(device_, true);
}

Autocast::~Autocast() {
  if (turned_on_) at::autocast::set_autocast_enabled(device_, false);
}

Value widened(const Value& value) {
  if (!value.is_tensor() || !at::isReducedFloatingType(value.tensor().scalar_type())) return value;
  return value.map([](const Tensor& tensor) { return tensor.to(at::kFloat); });
}

int optimizer_behind(const GraphFlow& flow, const GraphNode& node) {
  const auto index = static_cast<int>(&node - flow.nodes.data());
  for (const GraphNode& other : flow.nodes) {
    if (!other.pruned && other.optimizer >= 0 && std::ranges::count(other.tape_nodes, index) > 0)
      return other.optimizer;
  }
  return -1;
}

LossScale::LossScale(const Options& options)
    : interval_(options.integer("loss_scale_interval")),
      growth_(options.has("loss_scale_growth") ? options.number("loss_scale_growth") : 2),
      value_(at::scalar_tensor(options.number("loss_scale"), at::kDouble)),
      finite_steps_(at::zeros({}, at::kLong)) {}

void LossScale::count_finite_step() {
  if (finite_steps_.add_(1).item<std::int64_t>() < interval_) return;
  finite_steps_.zero_();
  if (value() < greatest_loss_scale) value_.mul_(growth_);
}

bool LossScale::back_off() {
  finite_steps_.zero_();
  if (value() <= least_loss_scale) return false;
  value_.div_(2);
  return true;
}

TensorMap LossScale::state() const {
  return {{"loss_scale", value_}, {"loss_scale_steps", finite_steps_}};
}

}  // namespace flowrun
