#pragma once

#include <cstdint>

#include "nodes/kernels/simd.h"

// Fourier transforms of one real signal in each lane, for *.simd.cpp files alone.
namespace flowrun::kernels::simd::inline FLOWRUN_SIMD {

struct Complex {
  Vec re;
  Vec im;
};

inline Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
inline Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
inline Complex operator*(Complex a, Vec factor) { return {a.re * factor, a.im * factor}; }
inline Complex conjugate(Complex a) { return {a.re, -a.im}; }

/// A real signal is transformed as a complex one of half its length, made of pairs of samples.
struct RealFft {
  std::int64_t pairs;  ///< Half the length: a power of two.
  const float* turns;  ///< e^(-pi i k / pairs) for k from 0 to `pairs`, as pairs of floats.
  Complex* work;       ///< Room for `pairs`.

  /// Fills `bins` from 0 to `pairs`. `pair(n)` returns the samples 2n and 2n + 1.
  template <typename Pair>
  void forward(const Pair& pair, Complex* bins) const {
    transform(pair);
    for (std::int64_t k = 0; k <= pairs; ++k) {
      bins[k] =
          untangle(work[k & (pairs - 1)], work[(pairs - k) & (pairs - 1)], k) * broadcast(0.5F);
    }
  }

  /// The inverse, times the length. Leaves the conjugate of each pair of samples in `work`.
  void backward(const Complex* bins) const {
    transform([&](std::int64_t k) {
      return untangle(conjugate(bins[k]), conjugate(bins[pairs - k]), k);
    });
  }

 private:
  [[nodiscard]] Complex turned(Complex a, std::int64_t k) const {
    const float re = turns[2 * k];
    const float im = turns[(2 * k) + 1];
    return {(a.re * re) - (a.im * im), (a.re * im) + (a.im * re)};
  }

  /// Between the spectrum of the pairs and that of the samples, in either direction.
  [[nodiscard]] Complex untangle(Complex bin, Complex mirror, std::int64_t k) const {
    const Complex even = bin + conjugate(mirror);
    const Complex odd = turned(bin - conjugate(mirror), k);
    return {even.re + odd.im, even.im - odd.re};
  }

  template <typename Input>
  void transform(const Input& input) const {
    for (std::int64_t n = 0, reversed = 0; n < pairs; ++n) {
      work[reversed] = input(n);
      // Adds one to the number whose bits run the other way.
      reversed ^= pairs - (pairs >> __builtin_ctzll(n + 1) >> 1);
    }
    combine(work, pairs);
  }

  /// Radix 2, from bit-reversed order. Finishes each half while it is in the cache.
  void combine(Complex* values, std::int64_t size) const {
    constexpr std::int64_t cached = 64;
    if (size > cached) {
      combine(values, size / 2);
      combine(values + (size / 2), size / 2);
    }
    for (std::int64_t half = size > cached ? size / 2 : 1; half < size; half *= 2) {
      const std::int64_t step = pairs / half;
      for (Complex* low = values; low < values + size; low += 2 * half) {
        for (std::int64_t n = 0; n < half; ++n) {
          const Complex even = low[n];
          const Complex odd = turned(low[n + half], n * step);
          low[n] = even + odd;
          low[n + half] = even - odd;
        }
      }
    }
  }
};

}  // namespace flowrun::kernels::simd::inline FLOWRUN_SIMD
