#include "core/expr/expr.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/expr/precedence.h"

namespace flowrun {
namespace {

std::string constant_source(const Literal& value) {
  if (value.is<std::string>()) {
    std::string text = "'";
    for (const char c : value.as<std::string>()) {
      if (c == '\'' || c == '\\') text += '\\';
      text += c;
    }
    return text + "'";
  }
  if (!value.is<Literal::List>()) return value.str();
  std::vector<std::string> parts;
  for (const Literal& element : value.as<Literal::List>())
    parts.push_back(constant_source(element));
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

Precedence binding_of(const Expr& expr) {
  if (expr.kind == Expr::Kind::call) return precedence_of(expr.name);
  const bool negative = expr.kind == Expr::Kind::constant && expr.value.is_number() &&
                        std::signbit(expr.value.number());
  return negative ? Precedence::sign : Precedence::atom;
}

std::string operand_source(const Expr& expr, Precedence least) {
  return binding_of(expr) < least ? "(" + expr.str() + ")" : expr.str();
}

std::string arguments_source(const std::vector<Expr>& args) {
  std::vector<std::string> parts;
  parts.reserve(args.size());
  for (const Expr& arg : args) parts.push_back(arg.str());
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string call_source(const Expr& call) {
  const Precedence level = precedence_of(call.name);
  if (level == Precedence::atom) return call.name + "(" + arguments_source(call.args) + ")";
  if (level == Precedence::sign) return "-" + operand_source(call.args[0], level);
  if (level == Precedence::negation) return "not " + operand_source(call.args[0], level);
  const bool groups_left = level != Precedence::power && level != Precedence::comparison;
  const Precedence right = level == Precedence::power ? Precedence::sign : tighter(level);
  return fmt::format("{} {} {}", operand_source(call.args[0], groups_left ? level : tighter(level)),
                     call.name, operand_source(call.args[1], right));
}

}  // namespace

Expr Expr::constant(Literal value) { return {.kind = Kind::constant, .value = std::move(value)}; }

Expr Expr::call(std::string function, std::vector<Expr> args) {
  return {.kind = Kind::call, .name = std::move(function), .args = std::move(args)};
}

Expr Expr::named(std::string name) { return {.kind = Kind::name, .name = std::move(name)}; }

std::string Expr::str() const {
  if (kind == Kind::constant) return constant_source(value);
  if (kind == Kind::list) return "[" + arguments_source(args) + "]";
  return kind == Kind::call ? call_source(*this) : name;
}

bool reads_a_wire(const Expr& expr) {
  return expr.kind == Expr::Kind::wire || std::ranges::any_of(expr.args, reads_a_wire);
}

}  // namespace flowrun
