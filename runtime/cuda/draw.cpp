#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

#include "runtime/cuda/draw_kernel.h"

namespace flowrun {
namespace {

void draw_on_gpu(const at::Tensor& rows, const std::optional<at::Tensor>& streams, std::int64_t key,
                 bool normal, double low, double high) {
  const c10::cuda::CUDAGuard on_device(rows.device());
  C10_CUDA_CHECK(draws::launch(
      {rows.mutable_data_ptr<float>(), streams ? streams->const_data_ptr<std::int64_t>() : nullptr,
       rows.size(0), rows.size(1)},
      key, {normal, low, high}, c10::cuda::getCurrentCUDAStream()));
}

}  // namespace

TORCH_LIBRARY_IMPL(flowrun, CUDA, library) { library.impl("draw_", &draw_on_gpu); }

}  // namespace flowrun
