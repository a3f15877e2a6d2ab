#pragma once

#include <cstdint>

#include "nodes/kernels/instruction_set.h"

namespace flowrun::kernels {

/// One head of one query, and the frames that it sees, which lie `stride` floats apart.
struct AttentionWindow {
  const float* query;
  const float* keys;
  const float* values;
  std::int64_t frames;
  std::int64_t width;
  std::int64_t stride;
  float scale;
};

/// `scores` is scratch memory for the frames, rounded up to whole vectors.
template <InstructionSet>
void attend_to_window(const AttentionWindow& window, float* scores, float* output);

}  // namespace flowrun::kernels
