#include "runtime/run/device_metrics.h"

#include <utility>

#include "runtime/host/device.h"
#include "runtime/host/device_module.h"

namespace flowrun {

DeviceMetrics::DeviceMetrics(c10::Device device) : module_(module_of(device)) {
  // The rehearsal runs all that a step can, and cuDNN's tuning tries large workspaces.
  if (module_ != nullptr) std::ignore = module_->take_peak_bytes();
}

void DeviceMetrics::begin_step() {
  if (module_ != nullptr) at_begin_ = module_->counts();
}

void DeviceMetrics::end_step() {
  if (module_ == nullptr) return;
  for (const auto& [name, count] : module_->counts()) totals_[name] += count - at_begin_[name];
  ++steps_;
}

void DeviceMetrics::take(Metrics& metrics) {
  if (steps_ == 0) return;
  for (const auto& [name, total] : std::exchange(totals_, {}))
    metrics.emplace_back("device/" + name,
                         static_cast<double>(total) / static_cast<double>(steps_));
  metrics.emplace_back("device/peak_bytes", static_cast<double>(module_->take_peak_bytes()));
  steps_ = 0;
}

}  // namespace flowrun
