#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/check/context.h"

namespace flowrun {

/// What an expression may read; each takes in those before it.
enum class Reads { epoch_length, lengths, run, nodes };

/// The nodes that an expression can read.
struct NodeNames {
  std::function<bool(const std::string& name)> has = [](const std::string&) { return false; };
  /// Reports a bad name and gives nothing. One on the side that a constant condition does not take
  /// is checked, but not `is_read`.
  std::function<std::optional<Expr>(const std::string& name, const Location& where, bool is_read)>
      bind = {};
};

/// Parses, binds and folds an expression, a number, a flag or `{ value = ... }`, whose `${...}`
/// are already worked out. Each bound name has its place in `value.where`. Nothing after an error.
std::optional<Expr> bind_expr(const Literal& written, Reads reads, const Place& place,
                              const NodeNames& nodes = {});

/// Reports a name that means nothing in an expression, and is perhaps one of `nodes` misspelt.
void report_unknown_name(const std::string& name, const Location& where,
                         std::vector<std::string> nodes, const Place& place);

}  // namespace flowrun
