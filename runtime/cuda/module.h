#pragma once

#include <string>
#include <vector>

namespace flowrun {

/// What the engine asks of CUDA. It is implemented in a library of its own, loaded on demand,
/// because LibTorch's CUDA libraries are slow to load and only a machine with a GPU needs them.
class CudaModule {
 public:
  virtual ~CudaModule() = default;

  /// The name and memory of each GPU. Throws std::runtime_error, with the reason, if there is none.
  [[nodiscard]] virtual std::vector<std::string> describe_gpus() const = 0;

  /// Makes a GPU the calling thread's current one.
  virtual void use_gpu(int index) const = 0;
};

}  // namespace flowrun

/// The library's entry point.
extern "C" const flowrun::CudaModule* flowrun_cuda_module();
