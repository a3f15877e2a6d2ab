#include "runtime/cuda/draw_kernel.h"

namespace flowrun::draws {
namespace {

__global__ void draw_rows(Rows rows, std::uint64_t key, Distribution from) {
  const std::int64_t blocks = (rows.size + 3) / 4;
  const std::int64_t index = (std::int64_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  if (index >= rows.count * blocks) return;
  const std::int64_t row = index / blocks;
  const std::int64_t first = index % blocks * 4;
  std::uint32_t words[4];
  philox(key, rows.streams != nullptr ? rows.streams[row] : row, first / 4, words);
  float drawn[4];
  if (from.normal) {
    normal_pair(words, drawn);
    normal_pair(words + 2, drawn + 2);
  }
  for (int i = 0; i < 4 && first + i < rows.size; ++i)
    rows.elements[(row * rows.size) + first + i] = from.normal ? drawn[i] : uniform(from, words[i]);
}

}  // namespace

cudaError_t launch(const Rows& rows, std::uint64_t key, const Distribution& from,
                   cudaStream_t stream) {
  constexpr unsigned threads = 256;
  const std::int64_t blocks = rows.count * ((rows.size + 3) / 4);
  const auto groups = static_cast<unsigned>((blocks + threads - 1) / threads);
  draw_rows<<<groups, threads, 0, stream>>>(rows, key, from);
  return cudaGetLastError();
}

}  // namespace flowrun::draws
