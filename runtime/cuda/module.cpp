#include "runtime/cuda/module.h"

#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/cuda/CUDAFunctions.h>
#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <stdexcept>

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
};

}  // namespace
}  // namespace flowrun

const flowrun::CudaModule* flowrun_cuda_module() {
  static const flowrun::TorchCuda cuda;
  return &cuda;
}
