#pragma once

#include "runtime/exec/step_lane.h"

namespace flowrun {

/// Runs the `body` once for each round, and leaves the last round's values in the frame. A
/// rehearsal runs only the first and the last.
void run_loop(const GraphLoop& loop, StepLane& body, Frame& frame);

}  // namespace flowrun
