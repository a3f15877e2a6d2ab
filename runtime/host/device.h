#pragma once

#include <c10/core/Device.h>

#include <string>
#include <string_view>

#include "runtime/host/settings.h"
#include "runtime/ranks.h"

namespace flowrun {

class DeviceModule;

struct Device {
  c10::Device torch = c10::kCPU;
  std::string description;  ///< For people: "cpu", or "cuda:0 (NVIDIA H100, 79 GiB)".
};

/// Chooses the device for "cpu", a module's "NAME" or "NAME:N", or "" (CUDA if it is usable, else
/// the CPU), and makes it the calling thread's current one. Throws InputError, with the reason,
/// when the request cannot be met. Call it before any tensor work: LibTorch looks for CUDA only
/// once. The ranks of a machine take the GPUs from the requested one on.
Device select_device(std::string_view request, const Ranks::Place& place = {});

/// "cuda:0", "cuda:1" and so on: the first of each `group` of the devices that a request for "" or
/// "NAME" may use. Any other request, and one that leads to the CPU, is returned as it is.
std::vector<std::string> devices_for(const std::string& request, int group);

/// Sets LibTorch's choice of kernels for the process. Autotuning pays only where shapes repeat, so
/// it is for a flow that `trains`.
void choose_kernels(const RunSettings& settings, at::Device device, bool trains);

/// While it lives, cuDNN does not tune its kernels, which would cost seconds for each new shape.
class WithoutTuning {
 public:
  WithoutTuning();
  WithoutTuning(const WithoutTuning&) = delete;
  WithoutTuning& operator=(const WithoutTuning&) = delete;
  ~WithoutTuning();

 private:
  bool tuned_before_;
};

/// That of a device which `select_device` has given; null for the CPU.
const DeviceModule* module_of(at::Device device);

}  // namespace flowrun
