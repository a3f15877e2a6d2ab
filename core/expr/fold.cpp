#include "core/expr/fold.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/expr/functions.h"
#include "core/limits.h"

namespace flowrun {
namespace {

bool is_constant(const Expr& expr) { return expr.kind == Expr::Kind::constant; }

/// The index of the argument that a choosing call yields, given its first; none for other calls.
std::optional<std::size_t> chosen_argument(const Expr& call, const Expr& first) {
  if (!is_constant(first)) return std::nullopt;
  const bool holds = is_true(first.value);
  if (call.name == "and") return holds ? 1 : 0;
  if (call.name == "or") return holds ? 0 : 1;
  if (call.name == "where") return holds ? 1 : 2;
  return std::nullopt;
}

Expr evaluated_if_constant(Expr expr) {
  if (!std::ranges::all_of(expr.args, is_constant)) return expr;
  const bool is_list = expr.kind == Expr::Kind::list;
  const auto evaluate = is_list ? nullptr : find_function(expr.name)->on_host;
  if (!is_list && evaluate == nullptr) return expr;
  Literal::List values;
  for (Expr& arg : expr.args) values.push_back(std::move(arg.value));
  return Expr::constant(is_list ? Literal(std::move(values)) : evaluate(values));
}

}  // namespace

Expr fold(const Expr& expr, const Substitute& substitute) {
  if (expr.kind != Expr::Kind::call && expr.kind != Expr::Kind::list) {
    return substitute && !is_constant(expr) ? substitute(expr) : expr;
  }
  Expr result{.kind = expr.kind, .name = expr.name, .shared = expr.shared};
  std::size_t bytes = 0;
  for (const Expr& arg : expr.args) {
    result.args.push_back(fold(arg, substitute));
    if (const auto chosen = chosen_argument(expr, result.args[0])) {
      Expr taken = *chosen == 0 ? std::move(result.args[0]) : fold(expr.args[*chosen], substitute);
      if (taken.shared == 0) taken.shared = expr.shared;
      return taken;
    }
    bytes += result.args.back().value.bytes();
    if (bytes > limits::value_bytes) {
      throw InputError(fmt::format("a value grows past {} bytes", limits::value_bytes));
    }
  }
  return evaluated_if_constant(std::move(result));
}

std::optional<bool> constant_truth(const Expr& expr) {
  if (is_constant(expr)) return is_true(expr.value);
  if (expr.kind != Expr::Kind::call || (expr.name != "and" && expr.name != "or"))
    return std::nullopt;
  const bool deciding = expr.name == "or";
  const auto decides = [&](const Expr& arg) { return constant_truth(arg) == deciding; };
  return std::ranges::any_of(expr.args, decides) ? std::optional(deciding) : std::nullopt;
}

}  // namespace flowrun
