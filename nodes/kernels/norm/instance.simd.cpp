#include "nodes/kernels/norm/instance.h"

#include "nodes/kernels/activation/leaky_vectors.h"

namespace flowrun::kernels {
namespace {

/// Calls `visit(input - center, offset, channel, count)` for each vector.
template <class Visit>
void for_each_deviation(NormedPixels pixels, const Visit& visit) {
  for (std::int64_t start = 0; start < pixels.pixels * pixels.channels; start += pixels.channels) {
    simd::for_each_vector(pixels.channels, [&](auto channel, auto count) {
      visit(simd::load(pixels.input + start + channel, count) -
                simd::load(pixels.centers + channel, count),
            start + channel, channel, count);
    });
  }
}

void add_to(float* sum, simd::Vec value, std::int64_t count) {
  simd::store(sum, simd::load(sum, count) + value, count);
}

simd::Vec gradient_at(const NormedGradient& from, std::int64_t at, std::int64_t count) {
  return before_activation(from.activation, simd::load(from.gradient + at, count),
                           simd::load(from.output + at, count));
}

}  // namespace

template <>
void sum_deviations<simd::target>(const NormedPixels& pixels, float* sums) {
  for_each_deviation(pixels, [=](simd::Vec deviation, auto /*at*/, auto channel, auto count) {
    add_to(sums + channel, deviation, count);
    add_to(sums + pixels.channels + channel, deviation * deviation, count);
  });
}

template <>
void normalize_pixels<simd::target>(const NormedPixels& pixels, const float* scales,
                                    const float* biases, Leaky activation, float* output) {
  for_each_deviation(pixels, [=](simd::Vec deviation, auto at, auto channel, auto count) {
    const simd::Vec value =
        (deviation * simd::load(scales + channel, count)) + simd::load(biases + channel, count);
    simd::store(output + at, activated(activation, value), count);
  });
}

template <>
void sum_norm_gradient<simd::target>(const NormedPixels& pixels, const NormedGradient& from,
                                     float* sums) {
  for_each_deviation(pixels, [=](simd::Vec deviation, auto at, auto channel, auto count) {
    const simd::Vec gradient = gradient_at(from, at, count);
    add_to(sums + channel, gradient, count);
    add_to(sums + pixels.channels + channel, gradient * deviation, count);
  });
}

template <>
void norm_input_gradient<simd::target>(const NormedPixels& pixels, const NormedGradient& from,
                                       const float* factors, float* result) {
  for_each_deviation(pixels, [=](simd::Vec deviation, auto at, auto channel, auto count) {
    const auto factor = [&](std::int64_t row) {
      return simd::load(factors + (row * pixels.channels) + channel, count);
    };
    simd::store(result + at,
                (gradient_at(from, at, count) * factor(0)) + ((deviation * factor(1)) + factor(2)),
                count);
  });
}

}  // namespace flowrun::kernels
