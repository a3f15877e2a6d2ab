#pragma once

#include <c10/util/intrusive_ptr.h>

#include <chrono>
#include <string>
#include <vector>

namespace c10d {
class Backend;
class Store;
}  // namespace c10d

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

  /// For tensors on the calling thread's current GPU.
  [[nodiscard]] virtual c10::intrusive_ptr<c10d::Backend> open_nccl(
      const c10::intrusive_ptr<c10d::Store>& store, int rank, int size,
      std::chrono::milliseconds timeout) const = 0;

  /// Makes LibTorch warn whenever the host waits for the GPU.
  virtual void warn_of_waits(bool on) const = 0;
};

}  // namespace flowrun

/// The library's entry point.
extern "C" const flowrun::CudaModule* flowrun_cuda_module();
