#pragma once

#include "runtime/exec/frame.h"
#include "runtime/optimizer.h"

namespace flowrun {

/// Lets the optimizer collect this step's gradients. If they are not finite, it undoes the step's
/// other changes, says where the trouble began and returns false; after too many such steps in a
/// row it throws. A device may learn of such a step only when the update is due.
bool collect_gradients(Optimizer& optimizer, const Frame& frame, bool for_update);

}  // namespace flowrun
