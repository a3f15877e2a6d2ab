#pragma once

#include <c10/core/Device.h>

#include <string>
#include <string_view>

namespace flowrun {

struct Device {
  c10::Device torch = c10::kCPU;
  std::string description;  ///< For people: "cpu", or "cuda:0 (NVIDIA H100, 79 GiB)".
};

/// Chooses the device for "cpu", "cuda", "cuda:N" or "" (CUDA if it is usable, else the CPU), and
/// makes a GPU the calling thread's current one. Throws InputError, with the reason, when the
/// request cannot be met. Call it before any tensor work: LibTorch looks for CUDA only once.
Device select_device(std::string_view request);

}  // namespace flowrun
