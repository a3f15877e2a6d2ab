#include "nodes/kernels/norm/moments.h"

#include "nodes/kernels/simd_math.h"

namespace flowrun::kernels {

template <>
Moments moments_of<simd::target>(const float* values, std::int64_t size) {
  simd::Vec sums = {};
  simd::for_each_vector(
      size, [&](std::int64_t at, std::int64_t count) { sums += simd::load(values + at, count); });
  const auto mean = static_cast<float>(simd::sum(sums) / static_cast<double>(size));
  const std::int64_t whole = size - (size % simd::lanes);
  simd::Vec squares = {};
  for (std::int64_t at = 0; at < whole; at += simd::lanes) {
    const simd::Vec distance = simd::load(values + at) - mean;
    squares += distance * distance;
  }
  Moments moments{.mean = mean, .squares = simd::sum(squares)};
  for (std::int64_t at = whole; at < size; ++at)
    moments.squares += (values[at] - mean) * (values[at] - mean);
  return moments;
}

template <>
void normalize_in_place<simd::target>(float* values, float mean, const float* scales,
                                      const float* shifts, const float* addends,
                                      std::int64_t size) {
  simd::for_each_vector(size, [=](std::int64_t at, std::int64_t count) {
    simd::Vec result = ((simd::load(values + at, count) - mean) * simd::load(scales + at, count)) +
                       simd::load(shifts + at, count);
    if (addends != nullptr) result += simd::load(addends + at, count);
    simd::store(values + at, result, count);
  });
}

}  // namespace flowrun::kernels
