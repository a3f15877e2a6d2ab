#include "tests/support/device.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "runtime/host/device.h"

namespace flowrun::test {
namespace {

constexpr const char* device_variable = "FLOWRUN_TEST_DEVICE";

/// CUDA must be loaded before any tensor work.
class DeviceSetUp : public testing::Environment {
 public:
  void SetUp() override { test_device(); }
};

const auto* const device_set_up = testing::AddGlobalTestEnvironment(new DeviceSetUp);

}  // namespace

at::Device test_device() {
  static const at::Device device = [] {
    const at::Device chosen =
        select_device(test_device_was_chosen() ? std::getenv(device_variable) : "cpu").torch;
    choose_kernels({.tf32 = false}, chosen, /*trains=*/false);
    return chosen;
  }();
  return device;
}

void move_to_test_device(const Model& model) {
  for (const ModelTensor& entry : model.tensors())
    entry.tensor.set_data(entry.tensor.to(test_device()));
}

bool test_device_was_chosen() { return std::getenv(device_variable) != nullptr; }

}  // namespace flowrun::test
