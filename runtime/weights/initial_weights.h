#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace flowrun {

class Session;
struct GraphModel;

/// Training starts a copy, such as a moving average, anew from its original. A flow that only
/// applies models takes the stored copy, if there is one.
enum class WeightUse { train, apply };

/// Gives the models of a new run their first weights: each model's own `weights`, then `[init]`,
/// then the copies. Throws InputError, listing every tensor that does not fit.
void load_initial_weights(Session& session, WeightUse use);

/// Loads the `weights` of one model that has them.
void load_own_weights(Session& session, const GraphModel& model);

/// Gives the models their weights from a training run's newest sound checkpoint, if there is one.
/// The `frozen` ones take their own.
bool load_trained_weights(Session& session, const std::filesystem::path& run,
                          const std::set<std::string>& frozen);

}  // namespace flowrun
