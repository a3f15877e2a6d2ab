#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/expr/expr.h"
#include "core/literal.h"

namespace flowrun {

/// The options of a node, model or optimizer after checking: each has its declared kind and
/// range, and defaults are filled in. Reading an option that is unset, or as another kind, is a
/// programming error and throws std::logic_error.
struct Options {
  Literal values = Literal::Table{};
  std::map<std::string, Expr, std::less<>> expressions;  ///< Bound, for the `schedule` kind.

  /// False for an optional option that the graph leaves out.
  [[nodiscard]] bool has(std::string_view name) const;
  [[nodiscard]] const Literal& literal(std::string_view name) const;
  [[nodiscard]] bool flag(std::string_view name) const;
  [[nodiscard]] std::int64_t integer(std::string_view name) const;
  [[nodiscard]] double number(std::string_view name) const;
  [[nodiscard]] const std::string& text(std::string_view name) const;
  [[nodiscard]] std::vector<std::int64_t> integers(std::string_view name) const;
  [[nodiscard]] std::vector<double> numbers(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> texts(std::string_view name) const;
  [[nodiscard]] const Expr& expression(std::string_view name) const;
};

}  // namespace flowrun
