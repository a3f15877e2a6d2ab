#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "runtime/values/draws.h"

namespace flowrun::draws {

/// The arguments of flowrun::draw_ as plain pointers, which keeps LibTorch's headers from nvcc.
struct Rows {
  float* elements;
  const std::int64_t* streams;  ///< Null where a row's index is its stream.
  std::int64_t count;
  std::int64_t size;
};

cudaError_t launch(const Rows& rows, std::uint64_t key, const Distribution& from,
                   cudaStream_t stream);

}  // namespace flowrun::draws
