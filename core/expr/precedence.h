#pragma once

#include <string_view>

namespace flowrun {

/// How tightly an operator binds, loosest first.
enum class Precedence { either, both, negation, comparison, sum, product, sign, power, atom };

constexpr Precedence tighter(Precedence level) {
  return static_cast<Precedence>(static_cast<int>(level) + 1);
}

/// `atom` for anything that is no operator.
constexpr Precedence precedence_of(std::string_view name) {
  if (name == "or") return Precedence::either;
  if (name == "and") return Precedence::both;
  if (name == "not") return Precedence::negation;
  if (name == "==" || name == "!=" || name == "<" || name == "<=" || name == ">" || name == ">=") {
    return Precedence::comparison;
  }
  if (name == "+" || name == "-") return Precedence::sum;
  if (name == "*" || name == "/" || name == "//" || name == "%") return Precedence::product;
  if (name == "neg") return Precedence::sign;
  return name == "**" ? Precedence::power : Precedence::atom;
}

}  // namespace flowrun
