#pragma once

#include <string>
#include <vector>

#include "core/check/context.h"

namespace flowrun {

/// Reads the keys that say where a model's weights come from and what goes with them: `stored_as`,
/// `trained_by`, `remember` and `insists_on`. One that is also an option of the model's type is
/// left alone.
void read_model_origin(const Literal& table, const Place& place, GraphModel& model);

inline const std::vector<std::string> model_origin_keys = {"stored_as", "trained_by", "remember",
                                                           "insists_on"};

}  // namespace flowrun
