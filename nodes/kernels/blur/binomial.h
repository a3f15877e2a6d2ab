#pragma once

#include <cstdint>

#include "nodes/kernels/instruction_set.h"

namespace flowrun::kernels {

/// One row of a blur by the taps 1, 3, 3, 1 on both axes, in an image whose channels are last.
struct BlurRow {
  const float* sources[4];  ///< The rows that it reads. Padding is a row of zeros.
  std::int64_t source_width;
  std::int64_t up;      ///< The source's pixels are spread this far apart, with zeros between them.
  float* padded;        ///< Scratch memory for such a row and its padding, which starts as zeros.
  std::int64_t before;  ///< The pixels of padding at its start.
  float* target;
  std::int64_t target_width;
  std::int64_t down;  ///< The step between the target's pixels.
  std::int64_t channels;
  float gain;
};

template <InstructionSet>
void blur_row(const BlurRow& row);

}  // namespace flowrun::kernels
