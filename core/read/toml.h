#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/literal.h"
#include "core/report.h"

namespace flowrun {

/// The file as a table in the order it was written, with the place of every key and value. Bad
/// syntax is fatal. Dates and times become text.
Literal parse_toml(const std::shared_ptr<const SourceText>& source, Report& report);

/// `text` as one TOML value whose parts all lie at `where`; nothing if it is no such value.
std::optional<Literal> parse_toml_value(const std::string& text, const Location& where,
                                        Report& report);

/// A graph document as a TOML file, in order. Keys whose value is none are left out.
std::string write_toml(const Literal& document);

}  // namespace flowrun
