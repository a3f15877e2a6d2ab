#include "core/expr/tokens.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <numbers>

#include "core/text.h"

namespace flowrun {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool continues_word(char c) { return is_digit(c) || c == '.' || is_identifier({&c, 1}); }

std::string_view take_front(std::string_view& rest, std::size_t length) {
  const std::string_view front = rest.substr(0, length);
  rest.remove_prefix(front.size());
  return front;
}

template <class Number>
Literal read_digits(const std::string& digits, std::string_view written) {
  Number number{};
  const char* end = digits.data() + digits.size();
  const auto result = std::from_chars(digits.data(), end, number);
  if (result.ptr != end) throw InputError(in_quotes(written) + " is not a number");
  if (result.ec != std::errc{}) throw InputError(in_quotes(written) + " is out of range");
  return number;
}

Token take_number(std::string_view& rest) {
  std::size_t length = 1;
  const auto exponent_sign = [&] {
    return (rest[length] == '-' || rest[length] == '+') &&
           (rest[length - 1] == 'e' || rest[length - 1] == 'E');
  };
  while (length < rest.size() && (continues_word(rest[length]) || exponent_sign())) ++length;
  const std::string_view text = take_front(rest, length);
  std::string digits(text);
  std::erase(digits, '_');
  return {Token::Kind::constant, text,
          std::ranges::all_of(digits, is_digit) ? read_digits<std::int64_t>(digits, text)
                                                : read_digits<double>(digits, text)};
}

Token take_text(std::string_view& rest) {
  std::string value;
  for (std::size_t i = 1; i < rest.size(); ++i) {
    if (rest[i] == rest[0]) return {Token::Kind::constant, take_front(rest, i + 1), value};
    const bool escape =
        rest[i] == '\\' && i + 1 < rest.size() && (rest[i + 1] == '\\' || rest[i + 1] == rest[0]);
    value += rest[escape ? ++i : i];
  }
  throw InputError("a quote is not closed");
}

Token take_word(std::string_view& rest) {
  const auto length = std::ranges::find_if_not(rest, continues_word) - rest.begin();
  const std::string_view word = take_front(rest, static_cast<std::size_t>(length));
  if (word.ends_with('.') || word.find("..") != std::string_view::npos) {
    throw InputError(in_quotes(word) + " lacks a name after a dot");
  }
  if (word == "and" || word == "or" || word == "not") return {Token::Kind::sign, word};
  if (const auto value = named_constant(word)) return {Token::Kind::constant, word, *value};
  return {Token::Kind::name, word};
}

/// What to write instead of a sign that other languages have.
std::string_view advice_on_sign(char sign) {
  switch (sign) {
    case '&':
      return "; write 'and'";
    case '|':
      return "; write 'or'";
    case '!':
      return "; write 'not'";
    case '^':
      return "; write '**' for a power";
    case '=':
      return "; write '==' to compare";
    case '?':
      return "; write a if condition else b";
    case '$':
      return "; write ${name} to read a param";
    default:
      return "";
  }
}

Token take_sign(std::string_view& rest) {
  constexpr std::array<std::string_view, 18> signs = {
      "**", "//", "==", "!=", "<=", ">=", "+", "-", "*",
      "/",  "%",  "<",  ">",  "(",  ")",  "[", "]", ","};
  for (const std::string_view sign : signs) {
    if (rest.starts_with(sign)) return {Token::Kind::sign, take_front(rest, sign.size())};
  }
  // Quoting it would show nothing.
  if (rest.starts_with("\u00a0")) throw InputError("replace its no-break space with a plain one");
  throw InputError(fmt::format("unexpected {}{}", in_quotes(rest.substr(0, rest.find(' '))),
                               advice_on_sign(rest[0])));
}

}  // namespace

Token take_token(std::string_view& rest) {
  take_front(rest, rest.find_first_not_of(" \t\r\n"));
  if (rest.empty()) return {};
  if (is_digit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1]))) {
    return take_number(rest);
  }
  if (rest[0] == '\'' || rest[0] == '"') return take_text(rest);
  return is_identifier(rest.substr(0, 1)) ? take_word(rest) : take_sign(rest);
}

std::optional<Literal> named_constant(std::string_view word) {
  if (word == "true" || word == "false") return Literal(word == "true");
  if (word == "none") return Literal();
  if (word == "pi") return Literal(std::numbers::pi);
  if (word == "inf") return Literal(std::numeric_limits<double>::infinity());
  if (word == "nan") return Literal(std::numeric_limits<double>::quiet_NaN());
  return std::nullopt;
}

}  // namespace flowrun
