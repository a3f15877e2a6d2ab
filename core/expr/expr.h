#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/literal.h"

namespace flowrun {

enum class Clock { step, steps, epoch, epoch_steps };

/// A parsed expression. The checker binds every `name` to one of the kinds listed after it, so
/// the runtime never meets a `name`.
struct Expr {
  enum class Kind {
    constant,  ///< `value`
    list,      ///< `[args...]`
    call,      ///< `name(args...)`. Operators are calls named by their sign; unary minus is "neg".
    name,      ///< `name`, possibly dotted
    wire,      ///< output `port` of node `index` of the same flow
    clock,     ///< `clock`
    updates,   ///< the update count of `Graph::optimizers[index]`
    state,     ///< `Graph::state[index]`
  };

  Kind kind = Kind::constant;
  Literal value;
  std::string name;
  std::vector<Expr> args;
  int index = -1;
  int port = -1;
  Clock clock = Clock::step;

  /// The expression as text that parses back to it.
  [[nodiscard]] std::string str() const;
};

/// Throws InputError, naming the offending part, on bad syntax or nesting past the limit.
Expr parse_expr(std::string_view text);

}  // namespace flowrun
