#pragma once

#include <c10/core/Device.h>
#include <c10/util/intrusive_ptr.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace c10d {
class Backend;
class Store;
}  // namespace c10d

namespace flowrun {

/// What the engine asks of a kind of device other than the CPU. `--device NAME` loads it from
/// libflowrun_device_NAME.so, since LibTorch's CUDA libraries are slow to load and few machines
/// need them.
class DeviceModule {
 public:
  /// How the ranks reach each other's devices.
  struct Transport {
    std::string name;
    c10::intrusive_ptr<c10d::Backend> backend;
  };

  virtual ~DeviceModule() = default;

  [[nodiscard]] virtual c10::DeviceType type() const = 0;
  /// A line for each device. Throws std::runtime_error, with the reason, if there is none.
  [[nodiscard]] virtual std::vector<std::string> describe_devices() const = 0;
  /// Makes a device the calling thread's current one.
  virtual void use_device(int index) const = 0;

  /// For tensors on the current device, among the ranks that `of_hosts` connects already.
  [[nodiscard]] virtual Transport connect(const c10::intrusive_ptr<c10d::Backend>& of_hosts,
                                          const c10::intrusive_ptr<c10d::Store>& store,
                                          std::chrono::milliseconds timeout) const = 0;

  /// Makes LibTorch warn whenever the host waits for the device.
  virtual void warn_of_waits(bool on) const = 0;
  /// Running totals of what the device can count, which a run logs as device/<name> for each step.
  [[nodiscard]] virtual std::map<std::string, std::int64_t> counts() const { return {}; }
  /// The most memory that tensors have held since the last call.
  [[nodiscard]] virtual std::int64_t take_peak_bytes() const = 0;
};

}  // namespace flowrun

/// The library's entry point.
extern "C" const flowrun::DeviceModule* flowrun_device_module();
