#include "nodes/kernels/loss/distance.h"

#include "nodes/kernels/simd_math.h"

namespace flowrun::kernels {

template <>
AbsoluteSums absolute_sums<simd::target>(const float* target, const float* values,
                                         std::int64_t size) {
  simd::Vec differences = {};
  simd::Vec targets = {};
  simd::for_each_vector(size, [&](std::int64_t at, std::int64_t count) {
    const simd::Vec wanted = simd::load(target + at, count);
    differences += simd::abs(simd::load(values + at, count) - wanted);
    targets += simd::abs(wanted);
  });
  return {.difference = simd::sum(differences), .target = simd::sum(targets)};
}

template <>
void scaled_signs<simd::target>(const float* target, const float* values, float scale,
                                float* result, std::int64_t size) {
  simd::for_each_vector(size, [=](std::int64_t at, std::int64_t count) {
    const simd::Vec difference = simd::load(values + at, count) - simd::load(target + at, count);
    simd::store(result + at, simd::sign(difference) * scale, count);
  });
}

}  // namespace flowrun::kernels
