#pragma once

#include <optional>

#include "core/report.h"
#include "core/spec.h"

namespace flowrun {

/// The value in the spec's kind and range, or nothing after an error. Whole numbers pass as
/// integers and integers as numbers. Names of models and the like are only checked to be text.
std::optional<Literal> checked_value(const Literal& value, const OptionSpec& spec, Report& report);

/// Checks one path, a `{ path = ... }` table, or a list of either.
bool check_paths(const Literal& value, const std::string& name, Report& report);

/// Such paths with `~/` expanded and made absolute. Empty text and `builtin:` names stay.
Literal absolute_paths(Literal value);

}  // namespace flowrun
