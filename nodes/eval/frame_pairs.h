#pragma once

#include "runtime/node.h"

// For nodes that compare real and generated features as two sets of frames.
namespace flowrun {

/// [frames, features], from the items of all ranks, without padding and without a tape.
struct FramePair {
  Tensor real;
  Tensor fake;
};

/// Adds the inputs, and what all such nodes declare.
NodeSpec comparing_frames(NodeSpec spec);

/// Throws InputError if the two differ in width.
FramePair frames_of(const Call& call);

}  // namespace flowrun
