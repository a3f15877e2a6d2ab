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
  /// Parts with the same number above 0 are copies of one argument that draws, and have one value.
  int shared = 0;

  static Expr constant(Literal value);
  static Expr call(std::string function, std::vector<Expr> args);
  static Expr named(std::string name);

  /// The expression as text that parses back to it. A bound name keeps its text in `name`.
  [[nodiscard]] std::string str() const;
};

/// Throws InputError, naming the offending part, on bad syntax or nesting past the limit.
/// Calls of the `defined` names are left for the caller to check.
Expr parse_expr(std::string_view text, const std::vector<std::string>& defined = {});

/// Calls `visit` on the expression and on every part of it, outermost first.
template <class E, class Visit>
void for_each_part(E& expr, const Visit& visit) {
  visit(expr);
  for (E& arg : expr.args) for_each_part(arg, visit);
}

bool reads_a_wire(const Expr& expr);

}  // namespace flowrun
