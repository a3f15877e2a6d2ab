#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace flowrun::standin {

constexpr c10::DeviceType device_type = c10::DeviceType::PrivateUse1;

/// The device's memory is the host's under another label.
c10::Allocator& device_allocator();
c10::Allocator& pinned_allocator();
bool is_pinned(const void* data);

/// The most that the device's tensors have held since the last call.
std::int64_t take_peak_bytes();

/// The same memory as a tensor on the host, without a tape.
at::Tensor on_host(const at::Tensor& tensor);
/// Takes over the memory of a CPU kernel's result.
at::Tensor on_device(const at::Tensor& tensor);

}  // namespace flowrun::standin
