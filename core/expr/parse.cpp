#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/expr/expr.h"
#include "core/expr/functions.h"
#include "core/expr/precedence.h"
#include "core/expr/tokens.h"
#include "core/limits.h"
#include "core/text.h"

namespace flowrun {
namespace {

/// An expression with the height of its tree, which operator chains raise without any recursion.
struct Parsed {
  Expr expr;
  std::size_t height = 1;
};

void check_expression_depth(std::size_t depth) {
  if (depth <= limits::expression_depth) return;
  throw InputError(fmt::format("it nests or chains more than {} operations; split it into nodes",
                               limits::expression_depth));
}

Parsed with_args(Expr head, std::vector<Parsed> args) {
  Parsed result{std::move(head)};
  for (Parsed& arg : args) {
    result.height = std::max(result.height, arg.height + 1);
    result.expr.args.push_back(std::move(arg.expr));
  }
  check_expression_depth(result.height);
  return result;
}

template <class... Operands>
Parsed operation(std::string_view sign, Operands... operands) {
  std::vector<Parsed> args;
  (args.push_back(std::move(operands)), ...);
  return with_args(Expr::call(std::string(sign), {}), std::move(args));
}

void check_call(const Expr& call, const std::vector<std::string>& defined) {
  if (std::ranges::find(defined, call.name) != defined.end()) return;
  const FunctionSpec* function = find_function(call.name);
  if (function == nullptr) {
    std::vector<std::string> names = defined;
    for (const FunctionSpec& known : all_functions()) names.emplace_back(known.name);
    const std::string guess = closest(call.name, names);
    throw InputError(fmt::format("there is no function {}{}", in_quotes(call.name),
                                 guess.empty() ? "" : "; did you mean '" + guess + "'?"));
  }
  const auto count = static_cast<int>(call.args.size());
  if (count < function->min_args || count > function->max_args) {
    throw InputError(fmt::format("{} cannot take {} argument{}; write {}", call.name, count,
                                 count == 1 ? "" : "s", function->usage));
  }
}

/// Precedence climbing over one token of lookahead.
class ExprParser {
 public:
  ExprParser(std::string_view text, const std::vector<std::string>& defined)
      : defined_(&defined), rest_(text), next_(take_token(rest_)) {}

  Expr whole() {
    Parsed result = conditional();
    if (next_.kind != Token::Kind::end) refuse("an operator");
    return std::move(result.expr);
  }

 private:
  Token take() { return std::exchange(next_, take_token(rest_)); }

  bool accept(std::string_view sign) {
    if (next_.kind != Token::Kind::sign || next_.text != sign) return false;
    take();
    return true;
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    throw InputError(
        fmt::format("expected {} but found {}", expected,
                    next_.kind == Token::Kind::end ? "the end" : in_quotes(next_.text)));
  }

  /// The precedence of the next token as an operator between two operands; `atom` if it is none.
  [[nodiscard]] Precedence next_infix() const {
    const bool infix = next_.kind == Token::Kind::sign && next_.text != "not";
    return infix ? precedence_of(next_.text) : Precedence::atom;
  }

  /// `if` and `else` count only after an operand, so nodes may have those names.
  bool accept_word(std::string_view word) {
    if (next_.kind != Token::Kind::name || next_.text != word) return false;
    take();
    return true;
  }

  Parsed conditional() {
    Parsed first = expression(Precedence::either);
    if (!accept_word("if")) return first;
    Parsed condition = expression(Precedence::either);
    if (!accept_word("else")) refuse("'else'");
    check_expression_depth(++depth_);
    Parsed second = conditional();
    --depth_;
    return operation("where", std::move(condition), std::move(first), std::move(second));
  }

  Parsed expression(Precedence least) {
    check_expression_depth(++depth_);
    Parsed left = operand(least);
    for (Precedence level = next_infix(); level != Precedence::atom && level >= least;
         level = next_infix()) {
      const std::string_view sign = take().text;
      Parsed right = expression(level == Precedence::power ? Precedence::sign : tighter(level));
      if (level == Precedence::comparison && next_infix() == level) {
        throw InputError("comparisons cannot be chained; write a < b and b < c");
      }
      left = operation(sign, std::move(left), std::move(right));
    }
    --depth_;
    return left;
  }

  Parsed operand(Precedence least) {
    if (least <= Precedence::negation && accept("not")) {
      return operation("not", expression(Precedence::negation));
    }
    if (accept("-")) return operation("neg", expression(Precedence::sign));
    if (accept("+")) return expression(Precedence::sign);
    if (accept("[")) return with_args({.kind = Expr::Kind::list}, arguments("]"));
    if (accept("(")) {
      Parsed inner = conditional();
      if (!accept(")")) refuse("')'");
      return inner;
    }
    if (next_.kind == Token::Kind::constant) return {Expr::constant(take().value)};
    if (next_.kind != Token::Kind::name) refuse("a value");
    std::string name(take().text);
    if (!accept("(")) return {Expr::named(std::move(name))};
    Parsed call = with_args(Expr::call(std::move(name), {}), arguments(")"));
    check_call(call.expr, *defined_);
    return call;
  }

  std::vector<Parsed> arguments(std::string_view close) {
    std::vector<Parsed> args;
    while (!accept(close)) {
      args.push_back(conditional());
      if (accept(close)) break;
      if (!accept(",")) refuse(fmt::format("',' or '{}'", close));
    }
    return args;
  }

  const std::vector<std::string>* defined_;
  std::string_view rest_;
  Token next_;
  std::size_t depth_ = 0;
};

}  // namespace

Expr parse_expr(std::string_view text, const std::vector<std::string>& defined) {
  try {
    if (text.size() > limits::expression_bytes) {
      throw InputError(
          fmt::format("it is longer than {} bytes; split it into nodes", limits::expression_bytes));
    }
    return ExprParser(text, defined).whole();
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("cannot read the expression {}: {}", in_quotes(text), error.what()));
  }
}

}  // namespace flowrun
