#pragma once

#include <optional>
#include <string>

#include "core/report.h"
#include "core/spec.h"

namespace flowrun {

/// What a param's declaration says.
struct ParamSpec {
  std::string name;
  std::string type = "any";
  std::string help;
  Literal default_value;  ///< The default, before `${...}`.
  bool optional = false;
  Literal::List choices;
  Range range;
  Location where;

  /// The value in the param's type, or nothing after an error. Paths stay as they are written.
  [[nodiscard]] std::optional<Literal> check(const Literal& value, Report& report) const;
};

ParamSpec read_param_spec(const Literal::Entry& param, Report& report);

}  // namespace flowrun
