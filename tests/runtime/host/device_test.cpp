#include "runtime/host/device.h"

#include <ATen/ATen.h>
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "core/diagnostic.h"

namespace flowrun::test {
namespace {

using ::testing::ExitedWithCode;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

bool machine_has_driver() { return ::dlopen("libcuda.so.1", RTLD_LAZY) != nullptr; }

/// The toolkit's driver library, which loads but drives nothing. The build links it here.
std::filesystem::path stub_driver() { return FLOWRUN_BIN_DIR "/../stub_driver.so"; }

/// For a child process: prints what comes of a request on a machine with the stub driver.
[[noreturn]] void select_with_stub_driver(std::string_view request) {
  if (::dlopen(stub_driver().c_str(), RTLD_LAZY) == nullptr) std::_Exit(1);
  try {
    std::cerr << select_device(request).description;
  } catch (const InputError& error) {
    std::cerr << error.what();
    std::_Exit(2);
  }
  std::_Exit(at::detail::getCUDAHooks().isBuilt() ? 0 : 1);
}

TEST(Device, GivesTheCpuOnRequest) {
  const Device device = select_device("cpu");
  EXPECT_TRUE(device.torch.is_cpu());
  EXPECT_EQ(device.description, "cpu");
}

TEST(Device, RefusesUnknownNames) {
  for (const char* name : {"gpu", "CUDA", "cuda:", "cuda:-1", "cuda:1x", "cpu:0"}) {
    EXPECT_THAT([&] { select_device(name); },
                ThrowsMessage<InputError>(HasSubstr("unknown device '" + std::string(name) + "'")));
  }
}

TEST(Device, WithoutADriverFallsBackAndLoadsNoCuda) {
  if (machine_has_driver()) GTEST_SKIP() << "needs a machine without an NVIDIA driver";
  EXPECT_EQ(select_device("").description, "cpu");
  EXPECT_THAT([] { select_device("cuda:1"); },
              ThrowsMessage<InputError>(HasSubstr("'cuda:1': no NVIDIA driver")));
  EXPECT_EQ(::dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD), nullptr);
}

TEST(Device, CudaModuleLoadsAndPassesOnTheDriversReason) {
  if (machine_has_driver() || !std::filesystem::exists(stub_driver())) {
    GTEST_SKIP() << "needs the CUDA module and a machine without an NVIDIA driver";
  }
  ::testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_EXIT(select_with_stub_driver(""), ExitedWithCode(0), "cpu \\(no CUDA: .*driver");
  EXPECT_EXIT(select_with_stub_driver("cuda"), ExitedWithCode(2), "device 'cuda': .*driver");
}

}  // namespace
}  // namespace flowrun::test
