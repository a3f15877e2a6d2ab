#include <ATen/Context.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>
#include <stdexcept>
#ifdef USE_C10D_NCCL
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#else
#include <torch/csrc/distributed/c10d/Backend.hpp>
#endif

#include "runtime/host/device_module.h"

namespace flowrun {
namespace {

void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

/// LibTorch compiles some kernels as it runs. NVRTC opens its builtins by name, and under pip they
/// lie on no search path, so they must be loaded already, as `import torch` has them.
void load_nvrtc_builtins() {
  Dl_info nvrtc{};
  void* torch = ::dlopen("libcaffe2_nvrtc.so", RTLD_LAZY);
  void* function = torch != nullptr ? ::dlsym(torch, "nvrtcVersion") : nullptr;
  if (function == nullptr || ::dladdr(function, &nvrtc) == 0) return;
  for (const auto& file :
       std::filesystem::directory_iterator(std::filesystem::path(nvrtc.dli_fname).parent_path())) {
    if (file.path().filename().string().starts_with("libnvrtc-builtins.so."))
      ::dlopen(file.path().c_str(), RTLD_LAZY | RTLD_GLOBAL);
  }
}

class TorchCuda final : public DeviceModule {
 public:
  TorchCuda() { load_nvrtc_builtins(); }

  [[nodiscard]] c10::DeviceType type() const override { return c10::kCUDA; }

  [[nodiscard]] std::vector<std::string> describe_devices() const override {
    int count = 0;
    check_cuda(cudaGetDeviceCount(&count));
    if (count == 0) check_cuda(cudaErrorNoDevice);
    if (!at::detail::getCUDAHooks().hasCUDA()) {
      throw std::runtime_error("LibTorch was used before its CUDA libraries were loaded");
    }
    at::globalContext().lazyInitDevice(c10::kCUDA);
    std::vector<std::string> gpus;
    for (int index = 0; index < count; ++index) {
      cudaDeviceProp gpu{};
      check_cuda(cudaGetDeviceProperties(&gpu, index));
      gpus.push_back(fmt::format("{}, {} GiB", std::string(gpu.name), gpu.totalGlobalMem >> 30U));
    }
    return gpus;
  }

  void use_device(int index) const override {
    c10::cuda::set_device(static_cast<c10::DeviceIndex>(index));
  }

  [[nodiscard]] Transport connect(
      [[maybe_unused]] const c10::intrusive_ptr<c10d::Backend>& of_hosts,
      [[maybe_unused]] const c10::intrusive_ptr<c10d::Store>& store,
      [[maybe_unused]] std::chrono::milliseconds timeout) const override {
#ifdef USE_C10D_NCCL
    const auto options = c10d::ProcessGroupNCCL::Options::create();
    options->timeout = timeout;
    options->group_name = "flowrun";
    auto nccl = c10::make_intrusive<c10d::ProcessGroupNCCL>(store, of_hosts->getRank(),
                                                            of_hosts->getSize(), options);
    nccl->setBoundDeviceId(c10::Device(c10::kCUDA, c10::cuda::current_device()));
    return {"NCCL", nccl};
#else
    throw std::runtime_error(
        "flowrun was built without nccl.h, which ranks on GPUs need; install NCCL and build again");
#endif
  }

  void warn_of_waits(bool on) const override {
    using enum c10::cuda::SyncDebugMode;
    c10::cuda::warning_state().set_sync_debug_mode(on ? L_WARN : L_DISABLED);
  }

  [[nodiscard]] std::int64_t take_peak_bytes() const override {
    namespace allocator = c10::cuda::CUDACachingAllocator;
    const c10::DeviceIndex device = c10::cuda::current_device();
    const std::int64_t peak = allocator::getDeviceStats(device).allocated_bytes.front().peak;
    allocator::resetPeakStats(device);
    return peak;
  }
};

}  // namespace
}  // namespace flowrun

const flowrun::DeviceModule* flowrun_device_module() {
  static const flowrun::TorchCuda cuda;
  return &cuda;
}
