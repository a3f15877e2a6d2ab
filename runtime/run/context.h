#pragma once

#include <filesystem>

#include "runtime/exec/session.h"
#include "runtime/state/weight_plan.h"

namespace flowrun {

/// What the session of a flow needs to know. `needed` gets the options that the stored run keeps.
/// Only rank 0, which has the `plan`, reads the disk for it.
RunContext find_context(const Graph& whole, Graph& needed, const GraphFlow& flow,
                        const std::filesystem::path& run, const WeightPlan* plan, Ranks& ranks);

/// Tells the session's ResultWriter the files that the command reads.
void protect_inputs(Session& session);

/// Refuses to score stored weights on a recipe's stand-in data if their run had other data.
void check_fallback_data(Session& session, const BuiltFlow& flow, const WeightPlan& plan);

}  // namespace flowrun
