#pragma once

#include <c10/core/Device.h>

#include "runtime/model.h"

namespace flowrun::test {

/// Where reference vectors, the models loaded from them, and graphs run: the CPU, unless
/// FLOWRUN_TEST_DEVICE names another.
at::Device test_device();

void move_to_test_device(const Model& model);

[[nodiscard]] bool test_device_was_chosen();

}  // namespace flowrun::test
