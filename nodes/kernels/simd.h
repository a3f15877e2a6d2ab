#pragma once

#include <cstdint>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "nodes/kernels/instruction_set.h"

// A vector of floats, for *.simd.cpp files alone. Each of those is compiled once for each
// instruction set. Whatever it defines must be in an anonymous namespace, in the inline namespace
// FLOWRUN_SIMD or specialized for `simd::target`, or the linker could mix the builds.
#ifndef FLOWRUN_SIMD
#error "Only *.simd.cpp files may include this header"
#endif

namespace flowrun::kernels::simd::inline FLOWRUN_SIMD {

constexpr InstructionSet target = InstructionSet::FLOWRUN_SIMD;
constexpr std::int64_t lanes = lanes_of(target);

/// Has the arithmetic and comparison operators and `?:`, also with floats. `a * b + c` is fused.
using Vec = float __attribute__((vector_size(lanes * sizeof(float))));
using IntVec = std::int32_t __attribute__((vector_size(lanes * sizeof(float))));

inline Vec broadcast(float value) { return value - Vec{}; }

inline Vec load(const float* from) {
  Vec value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

inline void store(float* to, Vec value) { __builtin_memcpy(to, &value, sizeof value); }

#ifdef __AVX512F__
inline __mmask16 first_lanes(std::int64_t count) { return (1U << count) - 1; }
#elif defined(__AVX2__)
inline __m256i first_lanes(std::int64_t count) {
  return __builtin_bit_cast(__m256i, IntVec{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int>(count));
}
#endif

/// The first `count` lanes; the others are zero.
inline Vec load(const float* from, std::int64_t count) {
  if (count == lanes) return load(from);
#ifdef __AVX512F__
  return _mm512_maskz_loadu_ps(first_lanes(count), from);
#elif defined(__AVX2__)
  return _mm256_maskload_ps(from, first_lanes(count));
#else
  Vec value = {};
  __builtin_memcpy(&value, from, count * sizeof(float));
  return value;
#endif
}

inline void store(float* to, Vec value, std::int64_t count) {
  if (count == lanes) {
    store(to, value);
    return;
  }
#ifdef __AVX512F__
  _mm512_mask_storeu_ps(to, first_lanes(count), value);
#elif defined(__AVX2__)
  _mm256_maskstore_ps(to, first_lanes(count), value);
#else
  __builtin_memcpy(to, &value, count * sizeof(float));
#endif
}

/// Calls `body(offset, count)` for each vector of `length` floats. Only the last can be partial.
template <typename Body>
[[gnu::flatten]] inline void for_each_vector(std::int64_t length, const Body& body) {
  std::int64_t offset = 0;
  for (; offset + lanes <= length; offset += lanes) body(offset, lanes);
  if (offset < length) body(offset, length - offset);
}

/// e^x - `subtrahend` for x <= 0, to about one unit in the last place with a `subtrahend` of 0
/// or 1. Keeps NaN, and takes e^x as 0 where it would be subnormal.
inline Vec exp_minus(Vec x, float subtrahend) {
  constexpr float lowest = -88.0F;
  constexpr float rounder = 0x1.8p23F + 127;  // Leaves the biased exponent in the low bits.
  x = x < lowest ? broadcast(lowest) : x;
  const Vec shifted = (x * 1.44269504F) + rounder;
  const Vec exponent = shifted - rounder;
  const Vec rest = (x - (exponent * 0.693359375F)) + (exponent * 2.12194440e-4F);
  Vec series = (rest * (1.0F / 5040)) + (1.0F / 720);
  series = (series * rest) + (1.0F / 120);
  series = (series * rest) + (1.0F / 24);
  series = (series * rest) + (1.0F / 6);
  series = (series * rest) + 0.5F;
  series = (series * (rest * rest)) + rest;
  const Vec power = __builtin_bit_cast(Vec, __builtin_bit_cast(IntVec, shifted) << 23);
  return (power * series) + (power - subtrahend);
}

}  // namespace flowrun::kernels::simd::inline FLOWRUN_SIMD
