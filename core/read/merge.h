#pragma once

#include "core/literal.h"
#include "core/report.h"

namespace flowrun {

/// Lays `change` over `base`: tables merge, anything else replaces, and a table that holds
/// `remove = true` deletes its key.
void merge_value(Literal& base, const Literal& change, Report& report);

/// Lays a file, a preset's key paths or an argument over the document. Beyond `merge_value`, a
/// node's `after` moves it, and a plain value for a param replaces only the param's default.
void merge_layer(Literal& document, const Literal& layer, Report& report);

/// The table that a string in the place of a node stands for.
Literal expr_node(const Literal& text);

}  // namespace flowrun
