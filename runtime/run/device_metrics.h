#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <map>
#include <string>

#include "runtime/store/metrics_file.h"

namespace flowrun {

class DeviceModule;

/// What a device counts, as metrics under device/.
class DeviceMetrics {
 public:
  explicit DeviceMetrics(c10::Device device);

  /// Bracket a step, so that checkpoints and the start of a run do not count.
  void begin_step();
  void end_step();
  /// Adds the means for a step since the last call, and the peak of the memory.
  void take(Metrics& metrics);

 private:
  const DeviceModule* module_;
  std::map<std::string, std::int64_t> at_begin_;
  std::map<std::string, std::int64_t> totals_;
  std::int64_t steps_ = 0;
};

}  // namespace flowrun
