#include "runtime/values/draw_blocks.h"

#include <algorithm>
#include <array>

// The sanitizers are not ready yet when the loader chooses a clone.
#if defined(__x86_64__) && !defined(FLOWRUN_SANITIZED)
#define FLOWRUN_CLONED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define FLOWRUN_CLONED
#endif

namespace flowrun::draws {
namespace {

/// In passes over a few blocks, since each pass alone is simple enough to be vectorized.
FLOWRUN_CLONED void draw_vectorized(Distribution from, std::uint64_t key, std::uint64_t row,
                                    std::uint64_t first, std::int64_t count, float* elements) {
  constexpr std::int64_t few = 256;
  std::array<std::uint32_t, 4 * few> bits;  // NOLINT(*-member-init): each pass fills it.
  for (; count > 0; count -= few, first += few, elements += 4 * few) {
    const std::int64_t blocks = std::min(count, few);
    for (std::int64_t block = 0; block < blocks; ++block)
      philox(key, row, first + block, &bits[4 * block]);
    if (from.normal) {
      for (std::int64_t i = 0; i < 4 * blocks; i += 2) normal_pair(&bits[i], elements + i);
    } else {
      for (std::int64_t i = 0; i < 4 * blocks; ++i) elements[i] = uniform(from, bits[i]);
    }
  }
}

}  // namespace

void draw_blocks(const Distribution& from, std::uint64_t key, std::uint64_t row,
                 std::uint64_t first, std::int64_t count, float* elements) {
  draw_vectorized(from, key, row, first, count, elements);
}

}  // namespace flowrun::draws
