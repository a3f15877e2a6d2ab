#pragma once

#include <c10/core/Device.h>

namespace flowrun::test {

/// Where reference vectors, the models loaded from them, and graphs run: the CPU, unless
/// tools/gpu-check has set FLOWRUN_TEST_DEVICE.
at::Device test_device();

[[nodiscard]] bool test_device_was_chosen();

}  // namespace flowrun::test
