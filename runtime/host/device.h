#pragma once

#include <c10/core/Device.h>

#include <string>
#include <string_view>

#include "runtime/host/settings.h"
#include "runtime/ranks.h"

namespace flowrun {

class CudaModule;

struct Device {
  c10::Device torch = c10::kCPU;
  std::string description;  ///< For people: "cpu", or "cuda:0 (NVIDIA H100, 79 GiB)".
};

/// Chooses the device for "cpu", "cuda", "cuda:N" or "" (CUDA if it is usable, else the CPU), and
/// makes a GPU the calling thread's current one. Throws InputError, with the reason, when the
/// request cannot be met. Call it before any tensor work: LibTorch looks for CUDA only once.
/// The ranks of a machine take the GPUs from the requested one on.
Device select_device(std::string_view request, const Ranks::Place& place = {});

/// Sets LibTorch's choice of kernels for the process. Autotuning pays only where shapes repeat, so
/// it is for a flow that `trains`.
void choose_kernels(const RunSettings& settings, at::Device device, bool trains);

/// Throws std::runtime_error with the reason. The library stays loaded for good.
const CudaModule& cuda_module();

}  // namespace flowrun
