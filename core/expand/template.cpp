#include "core/expand/template.h"

#include "core/diagnostic.h"
#include "core/expr/expr.h"
#include "core/read/table.h"
#include "core/text.h"

namespace flowrun {
namespace {

/// Follows an expression byte by byte to tell whether a quote is open.
class QuoteTracker {
 public:
  void pass(char c) {
    if (escape_) {
      escape_ = false;
    } else if (open()) {
      escape_ = c == '\\';
      if (c == quote_) quote_ = 0;
    } else if (c == '\'' || c == '"') {
      quote_ = c;
    }
  }
  [[nodiscard]] bool open() const { return quote_ != 0; }

 private:
  char quote_ = 0;
  bool escape_ = false;
};

std::size_t closing_brace(std::string_view text) {
  QuoteTracker quotes;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '}' && !quotes.open()) return i;
    quotes.pass(text[i]);
  }
  throw InputError(in_quotes(text) + " lacks its closing }; write $${ for a plain ${");
}

}  // namespace

std::vector<TemplatePiece> split_template(std::string_view text) {
  std::vector<TemplatePiece> pieces;
  QuoteTracker quotes;
  while (!text.empty()) {
    if (text.starts_with("${")) {
      const std::size_t close = closing_brace(text);
      pieces.push_back({std::string(text.substr(2, close - 2)), true, quotes.open()});
      text.remove_prefix(close + 1);
      continue;
    }
    if (pieces.empty() || pieces.back().is_expression) pieces.emplace_back();
    if (text.starts_with("$${")) text.remove_prefix(1);
    quotes.pass(text[0]);
    pieces.back().text += text[0];
    text.remove_prefix(1);
  }
  return pieces;
}

bool mentions_param(const Literal& value, const std::string& param) {
  bool found = false;
  for (const Literal::Entry& entry : entries_of(&value))
    found = found || mentions_param(entry.value, param);
  if (value.is<Literal::List>()) {
    for (const Literal& part : value.as<Literal::List>())
      found = found || mentions_param(part, param);
  }
  if (!value.is<std::string>()) return found;
  try {
    for (const TemplatePiece& piece : split_template(value.as<std::string>())) {
      if (!piece.is_expression) continue;
      const Expr expr = parse_expr(piece.text);
      for_each_part(expr, [&](const Expr& part) { found = found || part.name == param; });
    }
  } catch (const InputError&) {
    return true;
  }
  return found;
}

}  // namespace flowrun
