#pragma once

#include "core/check/context.h"

namespace flowrun {

/// Declares and evaluates `[params]`, and fills in the graph's `params` and `seed`.
void read_params(LoadContext& load);

/// Fills in the graph's state, models, optimizers and init. One whose type is at fault keeps its
/// name and has no spec.
void read_declarations(LoadContext& load);

}  // namespace flowrun
