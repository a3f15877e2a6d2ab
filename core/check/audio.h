#pragma once

#include "core/check/context.h"

namespace flowrun {

/// Follows the sample rate, length and channels that options settle along the wires, and reports
/// where they do not suit a model or each other. What only the data can tell is left to the run.
void check_audio(const GraphFlow& flow, const LoadContext& load);

}  // namespace flowrun
