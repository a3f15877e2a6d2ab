#include "runtime/cuda/module.h"

#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/cuda/CUDAFunctions.h>
#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <stdexcept>
#ifdef USE_C10D_NCCL
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#else
#include <torch/csrc/distributed/c10d/Backend.hpp>
#endif

namespace flowrun {
namespace {

void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

class TorchCuda final : public CudaModule {
 public:
  [[nodiscard]] std::vector<std::string> describe_gpus() const override {
    int count = 0;
    check_cuda(cudaGetDeviceCount(&count));
    if (count == 0) check_cuda(cudaErrorNoDevice);
    if (!at::detail::getCUDAHooks().hasCUDA()) {
      throw std::runtime_error("LibTorch was used before its CUDA libraries were loaded");
    }
    std::vector<std::string> gpus;
    for (int index = 0; index < count; ++index) {
      cudaDeviceProp gpu{};
      check_cuda(cudaGetDeviceProperties(&gpu, index));
      gpus.push_back(fmt::format("{}, {} GiB", std::string(gpu.name), gpu.totalGlobalMem >> 30U));
    }
    return gpus;
  }

  void use_gpu(int index) const override {
    c10::cuda::set_device(static_cast<c10::DeviceIndex>(index));
  }

  [[nodiscard]] c10::intrusive_ptr<c10d::Backend> open_nccl(
      [[maybe_unused]] const c10::intrusive_ptr<c10d::Store>& store, [[maybe_unused]] int rank,
      [[maybe_unused]] int size,
      [[maybe_unused]] std::chrono::milliseconds timeout) const override {
#ifdef USE_C10D_NCCL
    const auto options = c10d::ProcessGroupNCCL::Options::create();
    options->timeout = timeout;
    options->group_name = "flowrun";
    auto nccl = c10::make_intrusive<c10d::ProcessGroupNCCL>(store, rank, size, options);
    nccl->setBoundDeviceId(c10::Device(c10::kCUDA, c10::cuda::current_device()));
    return nccl;
#else
    throw std::runtime_error(
        "flowrun was built without nccl.h, which ranks on GPUs need; install NCCL and build again");
#endif
  }

  void warn_of_waits(bool on) const override {
    using enum c10::cuda::SyncDebugMode;
    c10::cuda::warning_state().set_sync_debug_mode(on ? L_WARN : L_DISABLED);
  }
};

}  // namespace
}  // namespace flowrun

const flowrun::CudaModule* flowrun_cuda_module() {
  static const flowrun::TorchCuda cuda;
  return &cuda;
}
