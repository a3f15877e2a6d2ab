#pragma once

#include <string>

#include "core/spec.h"

namespace flowrun {

/// A JSON Schema (draft 7) of graph files, for editors. It accepts every sound file, and so
/// requires nothing that a parent graph could supply.
std::string graph_schema(const Catalog& catalog);

}  // namespace flowrun
