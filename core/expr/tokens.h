#pragma once

#include <optional>
#include <string_view>

#include "core/literal.h"

namespace flowrun {

struct Token {
  enum class Kind { constant, name, sign, end };

  Kind kind = Kind::end;
  std::string_view text;  ///< `and`, `or` and `not` are signs.
  Literal value = {};
};

/// Takes the next token off the front of `rest`. Throws InputError if there is no valid one.
Token take_token(std::string_view& rest);

/// The value of `true`, `pi` and the like.
std::optional<Literal> named_constant(std::string_view word);

}  // namespace flowrun
