#include "core/diagnostic.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/terminal.h"
#include "core/text.h"

namespace flowrun {
namespace {

/// The byte at which the character `count` of the text starts, or the text's size.
std::size_t offset_of_character(std::string_view text, int count) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (starts_character(text[i]) && count-- == 0) return i;
  }
  return text.size();
}

/// The source line, cut to the part around the column, with a caret below.
std::string excerpt(const Location& where) {
  std::string line(where.line_text());
  if (line.empty()) return {};
  std::ranges::replace(line, '\t', ' ');
  constexpr int margins = 10;
  const auto width = static_cast<int>(terminal_width(Channel::errors).value_or(170));
  const bool fits = std::cmp_less_equal(display_width(line) + 4, width);
  const int reach = fits ? std::min(width, 80) : std::max(width - margins, 2) / 2;
  const int column = std::max(where.column, 1) - 1;
  const std::size_t start = offset_of_character(line, std::max(0, column - reach));
  const std::size_t caret = offset_of_character(line, column);
  const std::size_t end = offset_of_character(line, column + reach);
  const std::string before =
      (start > 0 ? "..." : "") + printable(line.substr(start, caret - start));
  const std::string after =
      printable(line.substr(caret, end - caret)) + (end < line.size() ? "..." : "");
  return fmt::format("\n    {}{}\n    {}^", before, after, std::string(display_width(before), ' '));
}

}  // namespace

std::string_view Location::line_text() const {
  if (!source || line < 1) return {};
  std::string_view text = source->text;
  for (int passed = 1; passed < line; ++passed) {
    const std::size_t end = text.find('\n');
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end + 1);
  }
  return text.substr(0, text.find_first_of("\r\n"));
}

std::string Location::str() const {
  if (!source) return {};
  std::string result = printable(source->name);
  if (line > 0) result += fmt::format(":{}", line);
  if (line > 0 && column > 0) result += fmt::format(":{}", column);
  return result;
}

std::string Diagnostic::str() const {
  std::string result = where.source ? where.str() + ": " : "";
  result += severity == Severity::error ? "error: " : "warning: ";
  if (!node.empty()) result += printable(node) + ": ";
  result += printable(message);
  result += excerpt(where);
  if (!fix.empty()) result += "\n  fix: " + printable(fix);
  return result;
}

}  // namespace flowrun
