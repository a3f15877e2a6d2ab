#pragma once

#include <filesystem>

#include "runtime/exec/built_flow.h"
#include "runtime/state/weight_plan.h"

namespace flowrun {

/// Takes the flow to the step that --inspect asks for, from the nearest checkpoint of `run`, and
/// prints what its targets yield there. It leaves the run folder alone. Returns the exit status.
int inspect(Session& session, BuiltFlow& flow, const WeightPlan& plan,
            const std::filesystem::path& run);

}  // namespace flowrun
