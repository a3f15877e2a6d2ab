#pragma once

#include <cstdint>

#include "nodes/kernels/simd.h"

// Winograd's minimal filtering (Lavin and Gray, arXiv:1509.09308) on one axis. Signal and kernel
// are evaluated at `Size` points, multiplied there, and turned into Size + 1 - taps outputs.
namespace flowrun::kernels::conv::inline FLOWRUN_SIMD {

/// The points are 0, then +p and -p for each p here, then infinity. These round least.
template <int Size>
struct WinogradTables {
  static_assert(Size == 6 || Size == 8);
  static constexpr int pairs = (Size / 2) - 1;

  float point[3] = {Size == 6 ? 0.625F : 0.5F, Size == 6 ? 1.5F : 1.0F, 2.0F};
  float power[pairs][Size] = {};
  /// Row i: the coefficients, in x^2, of the product of x^2 - p^2 over all pairs but i.
  float without[pairs + 1][pairs + 1] = {};

  constexpr WinogradTables() {
    for (int skipped = 0; skipped <= pairs; ++skipped) {
      float* terms = without[skipped];
      terms[0] = 1;
      for (int pair = 0; pair < pairs; ++pair) {
        if (pair == skipped) continue;
        for (int term = pairs; term >= 0; --term) {
          terms[term] =
              (term > 0 ? terms[term - 1] : 0) - (terms[term] * point[pair] * point[pair]);
        }
      }
    }
    for (int pair = 0; pair < pairs; ++pair) {
      power[pair][0] = 1;
      for (int n = 1; n < Size; ++n) power[pair][n] = power[pair][n - 1] * point[pair];
    }
  }
};

/// Each function reads and writes vectors that lie a stride apart, and may work in place.
template <int Size>
class Winograd {
 public:
  /// The share of a kernel's `tap`, out of `taps`, in its value at a point.
  static double kernel_share(std::int64_t point, std::int64_t tap, std::int64_t taps) {
    if (point == 0) return tap == 0 ? 1.0 / tables.without[pairs][0] : 0;
    if (point == Size - 1) return tap == taps - 1 ? 1 : 0;
    const std::int64_t pair = (point - 1) / 2;
    const double square = tables.power[pair][2];
    double scale = 2 * square;
    for (int other = 0; other < pairs; ++other) {
      if (other != pair) scale *= square - tables.power[other][2];
    }
    return (point % 2 == 0 && tap % 2 == 1 ? -1.0 : 1.0) * tables.power[pair][tap] / scale;
  }

  [[gnu::always_inline]] static void signal_to_points(const float* from, std::int64_t from_stride,
                                                      float* to, std::int64_t to_stride) {
    simd::Vec signal[Size];
#pragma GCC unroll 8
    for (int n = 0; n < Size; ++n) signal[n] = simd::load(from + (n * from_stride));
    simd::store(to, every_other<pairs>(signal, pairs));
#pragma GCC unroll 4
    for (int pair = 0; pair < pairs; ++pair) {
      const simd::Vec even = every_other<pairs - 1>(signal + 2, pair);
      const simd::Vec odd = every_other<pairs - 1>(signal + 1, pair);
      simd::store(to + ((2 * pair + 1) * to_stride), even + (odd * tables.point[pair]));
      simd::store(to + ((2 * pair + 2) * to_stride), even + (odd * -tables.point[pair]));
    }
    simd::store(to + ((Size - 1) * to_stride), every_other<pairs>(signal + 1, pairs));
  }

  template <int Outputs>
  [[gnu::always_inline]] static void points_to_outputs(const float* from, std::int64_t from_stride,
                                                       float* to, std::int64_t to_stride) {
    simd::Vec outputs[Outputs] = {};
    outputs[0] = simd::load(from);
    outputs[Outputs - 1] = simd::load(from + ((Size - 1) * from_stride));
#pragma GCC unroll 4
    for (int pair = 0; pair < pairs; ++pair) {
      const simd::Vec plus = simd::load(from + ((2 * pair + 1) * from_stride));
      const simd::Vec minus = simd::load(from + ((2 * pair + 2) * from_stride));
#pragma GCC unroll 8
      for (int n = 0; n < Outputs; ++n) {
        outputs[n] += (n % 2 == 0 ? plus + minus : plus - minus) * tables.power[pair][n];
      }
    }
#pragma GCC unroll 8
    for (int n = 0; n < Outputs; ++n) simd::store(to + (n * to_stride), outputs[n]);
  }

  /// The transpose of `points_to_outputs`, for gradients.
  template <int Outputs>
  [[gnu::always_inline]] static void outputs_to_points(const float* from, std::int64_t from_stride,
                                                       float* to, std::int64_t to_stride) {
    simd::Vec outputs[Outputs];
#pragma GCC unroll 8
    for (int n = 0; n < Outputs; ++n) outputs[n] = simd::load(from + (n * from_stride));
    simd::store(to, outputs[0]);
#pragma GCC unroll 4
    for (int pair = 0; pair < pairs; ++pair) {
      simd::Vec parts[2] = {outputs[0], outputs[1] * tables.point[pair]};
#pragma GCC unroll 8
      for (int n = 2; n < Outputs; ++n) parts[n % 2] += outputs[n] * tables.power[pair][n];
      simd::store(to + ((2 * pair + 1) * to_stride), parts[0] + parts[1]);
      simd::store(to + ((2 * pair + 2) * to_stride), parts[0] - parts[1]);
    }
    simd::store(to + ((Size - 1) * to_stride), outputs[Outputs - 1]);
  }

 private:
  static constexpr WinogradTables<Size> tables{};
  static constexpr int pairs = WinogradTables<Size>::pairs;

  /// Every other value of `signal`, weighted by a row of `without`, whose top coefficient is 1.
  template <int Degree>
  [[gnu::always_inline]] static simd::Vec every_other(const simd::Vec* signal, int row) {
    simd::Vec sum = signal[2 * Degree];
#pragma GCC unroll 4
    for (int term = 0; term < Degree; ++term) sum += signal[2 * term] * tables.without[row][term];
    return sum;
  }
};

}  // namespace flowrun::kernels::conv::inline FLOWRUN_SIMD
