#pragma once

#include <string>

#include "core/graph.h"
#include "runtime/model.h"

namespace flowrun {

/// The model's tree of layers and tensors with their parameter counts, and each method's timing.
std::string model_tree(const Model& model, const GraphModel& declared);

/// On the CPU, with the starting weights that the seed gives. Throws InputError.
std::unique_ptr<Model> build_model(const GraphModel& declared, std::uint64_t seed);

}  // namespace flowrun
