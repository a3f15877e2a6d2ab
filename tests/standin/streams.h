#pragma once

#include <c10/core/Device.h>

#include <cstdint>

namespace flowrun::standin {

/// A process sees this many, and uses one of them.
constexpr c10::DeviceIndex device_count = 16;

c10::Device current_device();
void use_device(c10::DeviceIndex index);

/// An upload beside the step counts once the step's stream waits for it, and so for its own step.
void count_upload(std::int64_t bytes);

}  // namespace flowrun::standin
