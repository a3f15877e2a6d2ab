#include "nodes/kernels/blur/binomial.h"

#include "nodes/kernels/simd.h"

namespace flowrun::kernels {
namespace {

/// Some pixels, which lie `from_step` and `to_step` floats apart.
struct Run {
  std::int64_t pixels;
  std::int64_t channels;
  std::int64_t from_step;
  std::int64_t to_step;
};

void smooth(const float* const (&from)[4], float* to, Run run, float gain) {
  if (run.from_step == run.to_step) run = {1, run.pixels * run.channels, 0, 0};
  for (std::int64_t pixel = 0; pixel < run.pixels; ++pixel, to += run.to_step) {
    const std::int64_t start = pixel * run.from_step;
    simd::for_each_vector(
        run.channels, [=, a = from[0] + start, b = from[1] + start, c = from[2] + start,
                       d = from[3] + start](auto at, auto count) {
          const simd::Vec outer = simd::load(a + at, count) + simd::load(d + at, count);
          const simd::Vec inner = simd::load(b + at, count) + simd::load(c + at, count);
          simd::store(to + at, (outer + (3 * inner)) * gain, count);
        });
  }
}

}  // namespace

template <>
void blur_row<simd::target>(const BlurRow& row) {
  const std::int64_t step = row.channels;
  smooth(row.sources, row.padded + (row.before * step),
         {row.source_width, step, step, row.up * step}, 1.0F / 8);
  const float* const first = row.padded;
  smooth({first, first + step, first + (2 * step), first + (3 * step)}, row.target,
         {row.target_width, step, row.down * step, step}, row.gain / 8);
}

}  // namespace flowrun::kernels
