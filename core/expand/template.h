#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/literal.h"

namespace flowrun {

struct TemplatePiece {
  std::string text;
  bool is_expression = false;  ///< It stood inside `${...}`.
  bool in_quotes = false;      ///< Were the whole text an expression, it would lie in a 'text'.
};

/// Cuts text at each `${...}`; `$${` stands for a plain `${`. Throws InputError if one is open.
std::vector<TemplatePiece> split_template(std::string_view text);

/// Whether the param stands in some `${...}` of the value, or of a define of the document that
/// the value uses.
bool mentions_param(const Literal& value, const std::string& param, const Literal& document);

}  // namespace flowrun
