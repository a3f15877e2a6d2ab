#include "nodes/kernels/matrix/nearest.h"

#include <limits>

#include "nodes/kernels/simd.h"

namespace flowrun::kernels::matrix {

template <>
std::int64_t nearest_index<simd::target>(const float* squares, const float* products,
                                         std::int64_t size) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  simd::Vec least = simd::broadcast(infinity);
  simd::IntVec offsets = {};
  for (std::int32_t offset = 0; offset < size; offset += simd::lanes) {
    simd::Vec distance = simd::load(squares + offset) - (simd::load(products + offset) * 2);
    distance = distance > -infinity ? distance : simd::broadcast(-infinity);
    offsets = distance < least ? simd::IntVec{} + offset : offsets;
    least = distance < least ? distance : least;
  }
  float overall = infinity;
  for (std::int64_t lane = 0; lane < simd::lanes; ++lane)
    overall = least[lane] < overall ? least[lane] : overall;
  offsets = least == overall ? offsets : simd::IntVec{} + static_cast<std::int32_t>(size);
  std::int64_t first = size;
  for (std::int64_t lane = 0; lane < simd::lanes; ++lane)
    first = offsets[lane] + lane < first ? offsets[lane] + lane : first;
  return first;
}

}  // namespace flowrun::kernels::matrix
