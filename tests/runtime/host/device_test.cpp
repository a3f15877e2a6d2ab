#include "runtime/host/device.h"

#include <ATen/ATen.h>
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <set>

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

/// For a child process: compiles a kernel as LibTorch would, with the library that it would take.
[[noreturn]] void compile_with_nvrtc() {
  if (::dlopen(stub_driver().c_str(), RTLD_LAZY) == nullptr) std::_Exit(1);
  select_device("");
  void* nvrtc = ::dlopen("libcaffe2_nvrtc.so", RTLD_LAZY | RTLD_NOLOAD);
  using Create = int (*)(void**, const char*, const char*, int, const char**, const char**);
  using Compile = int (*)(void*, int, const char**);
  void* program = nullptr;
  reinterpret_cast<Create>(::dlsym(nvrtc, "nvrtcCreateProgram"))(&program, "__global__ void k() {}",
                                                                 "k", 0, nullptr, nullptr);
  const int status =
      reinterpret_cast<Compile>(::dlsym(nvrtc, "nvrtcCompileProgram"))(program, 0, nullptr);
  std::set<std::filesystem::path> folders;
  std::ifstream maps("/proc/self/maps");
  for (std::string word; maps >> word;) {
    if (word.find("/libnvrtc") != std::string::npos)
      folders.insert(std::filesystem::path(word).parent_path());
  }
  std::_Exit(status == 0 && folders.size() == 1 ? 0 : 1);
}

TEST(Device, NvrtcTakesTheBuiltinsThatLieBesideIt) {
  if (machine_has_driver() || !std::filesystem::exists(stub_driver())) {
    GTEST_SKIP() << "needs the CUDA module and a machine without an NVIDIA driver";
  }
  ::testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_EXIT(compile_with_nvrtc(), ExitedWithCode(0), "");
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
