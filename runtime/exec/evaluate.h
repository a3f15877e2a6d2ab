#pragma once

#include "core/expr/expr.h"
#include "runtime/exec/frame.h"
#include "runtime/random.h"

namespace flowrun {

/// The value of a bound expression; absent if something that it needs is. `stream` is the
/// expression's own generator, which is keyed here by the frame's step or item.
Value evaluate(const Expr& expr, const Frame& frame, const Random& stream);

/// A generator of the frame's own: for its item in the data lane, else for its step.
Random random_for(const Frame& frame, const Random& stream);

}  // namespace flowrun
