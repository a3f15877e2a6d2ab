#include "core/expr/host.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.h"

namespace flowrun::host {
namespace {

bool is_whole(const Literal& value) { return value.is<std::int64_t>() || value.is<bool>(); }
bool is_real(const Literal& value) { return is_whole(value) || value.is<double>(); }
bool both_whole(Args args) { return is_whole(args[0]) && is_whole(args[1]); }

std::int64_t whole(const Literal& value) {
  return value.is<bool>() ? static_cast<std::int64_t>(value.as<bool>()) : value.as<std::int64_t>();
}

[[noreturn]] void overflow(Args args, std::string_view sign) {
  throw InputError(fmt::format("{} {} {} is too large for an integer; write one side with a '.0'",
                               args[0].str(), sign, args[1].str()));
}

void check_divisor(Args args, std::string_view sign) {
  if (both_whole(args) && whole(args[1]) == 0) {
    throw InputError(fmt::format("{} {} 0 divides by zero", args[0].str(), sign));
  }
}

const Literal::List& list_of(const Literal& value) {
  if (!value.is<Literal::List>()) throw InputError(value.brief() + " is not a list");
  return value.as<Literal::List>();
}

template <class Sequence>
Literal joined(Sequence first, const Sequence& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

double real(const Literal& value) {
  if (!is_real(value)) throw InputError(value.brief() + " is not a number");
  return value.is<double>() ? value.as<double>() : static_cast<double>(whole(value));
}

Literal add(Args args) {
  if (args[0].is<std::string>() && args[1].is<std::string>()) {
    return joined(args[0].as<std::string>(), args[1].as<std::string>());
  }
  if (args[0].is<Literal::List>()) return joined(list_of(args[0]), list_of(args[1]));
  if (!both_whole(args)) return real(args[0]) + real(args[1]);
  std::int64_t result = 0;
  if (__builtin_add_overflow(whole(args[0]), whole(args[1]), &result)) overflow(args, "+");
  return result;
}

Literal subtract(Args args) {
  if (!both_whole(args)) return real(args[0]) - real(args[1]);
  std::int64_t result = 0;
  if (__builtin_sub_overflow(whole(args[0]), whole(args[1]), &result)) overflow(args, "-");
  return result;
}

Literal multiply(Args args) {
  if (!both_whole(args)) return real(args[0]) * real(args[1]);
  std::int64_t result = 0;
  if (__builtin_mul_overflow(whole(args[0]), whole(args[1]), &result)) overflow(args, "*");
  return result;
}

Literal divide(Args args) {
  check_divisor(args, "/");
  return real(args[0]) / real(args[1]);
}

Literal floor_divide(Args args) {
  check_divisor(args, "//");
  if (!both_whole(args)) {
    const double a = real(args[0]);
    const double b = real(args[1]);
    // Flooring the rounded quotient would make 1 // 0.1 ten, at odds with 1 % 0.1.
    return b == 0 ? a / b : std::round((a - real(modulo(args))) / b);
  }
  const std::int64_t a = whole(args[0]);
  const std::int64_t b = whole(args[1]);
  if (b == -1) return negate(args);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Literal modulo(Args args) {
  check_divisor(args, "%");
  const auto with_sign_of = [](auto rest, auto divisor) {
    return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
  };
  if (!both_whole(args))
    return with_sign_of(std::fmod(real(args[0]), real(args[1])), real(args[1]));
  const std::int64_t divisor = whole(args[1]);
  return divisor == -1 ? 0 : with_sign_of(whole(args[0]) % divisor, divisor);
}

Literal power(Args args) {
  if (!both_whole(args) || whole(args[1]) < 0) return std::pow(real(args[0]), real(args[1]));
  std::int64_t result = 1;
  std::int64_t base = whole(args[0]);
  for (std::int64_t left = whole(args[1]); left > 0; left /= 2) {
    if (left % 2 == 1 && __builtin_mul_overflow(result, base, &result)) overflow(args, "**");
    if (left > 1 && __builtin_mul_overflow(base, base, &base)) overflow(args, "**");
  }
  return result;
}

Literal negate(Args args) {
  if (!is_whole(args[0])) return -real(args[0]);
  return subtract(Literal::List{0, args[0]});
}

bool equal(const Literal& a, const Literal& b) {
  if (is_whole(a) && is_whole(b)) return whole(a) == whole(b);
  if (is_real(a) && is_real(b)) return real(a) == real(b);
  if (a.is<Literal::List>() && b.is<Literal::List>()) {
    return std::ranges::equal(a.as<Literal::List>(), b.as<Literal::List>(), equal);
  }
  return a.data.index() == b.data.index() && a.str() == b.str();
}

bool less(const Literal& a, const Literal& b) {
  if (a.is<std::string>() && b.is<std::string>()) return a.as<std::string>() < b.as<std::string>();
  return is_whole(a) && is_whole(b) ? whole(a) < whole(b) : real(a) < real(b);
}

Literal rounded(const Literal& value, double (*rounding)(double)) {
  if (is_whole(value)) return whole(value);
  const double result = rounding(real(value));
  if (std::isnan(result) || std::abs(result) >= 0x1p63) {
    throw InputError(value.str() + " cannot be rounded to an integer");
  }
  return static_cast<std::int64_t>(result);
}

Literal extreme(Args args, bool largest) {
  if (args.size() == 1 && !is_real(args[0])) args = list_of(args[0]);
  if (args.empty()) throw InputError("an empty list has no smallest or largest element");
  const Literal* best = args.data();
  for (const Literal& value : args) {
    if (std::isnan(real(value)) || (largest ? less(*best, value) : less(value, *best)))
      best = &value;
  }
  return *best;
}

Literal length(Args args) {
  if (!args[0].is<std::string>()) return static_cast<std::int64_t>(list_of(args[0]).size());
  return static_cast<std::int64_t>(count_characters(args[0].as<std::string>()));
}

Literal strides(Args args) {
  constexpr std::int64_t longest = 1 << 20;
  if (!args[0].is<std::int64_t>() || args[0].number() < 2 || args[0].number() > longest)
    throw InputError(
        fmt::format("strides takes a whole number from 2 to {}, not {}", longest, args[0].brief()));
  std::int64_t rest = args[0].as<std::int64_t>();
  Literal::List factors;
  for (; factors.size() < 2 && rest % 2 == 0; rest /= 2) factors.emplace_back(2);
  const std::int64_t unit = rest % 4 == 0 ? 2 : 1;
  std::int64_t smaller = 1;
  for (std::int64_t factor = unit; factor * factor <= rest; factor += unit) {
    if (rest % (factor * unit) == 0) smaller = factor;
  }
  for (const std::int64_t factor : {smaller, rest / smaller}) {
    if (factor > 1) factors.insert(factors.begin(), factor);
  }
  return factors;
}

Literal contains(Args args) {
  if (args[0].is<std::string>() && args[1].is<std::string>()) {
    return args[0].as<std::string>().find(args[1].as<std::string>()) != std::string::npos;
  }
  return std::ranges::any_of(list_of(args[0]),
                             [&](const Literal& element) { return equal(element, args[1]); });
}

}  // namespace flowrun::host
