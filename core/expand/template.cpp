#include "core/expand/template.h"

#include <map>
#include <set>

#include "core/diagnostic.h"
#include "core/expand/defines.h"
#include "core/expr/tokens.h"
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

/// The names in a value's texts, and those of them that stand in a `${...}`. A text that is no
/// expression gives those before its first stray character.
void collect_words(const Literal& value, std::set<std::string>& words,
                   std::set<std::string>& in_braces) {
  for (const Literal::Entry& entry : entries_of(&value))
    collect_words(entry.value, words, in_braces);
  if (value.is<Literal::List>()) {
    for (const Literal& part : value.as<Literal::List>()) collect_words(part, words, in_braces);
  }
  if (!value.is<std::string>()) return;
  const auto unless_malformed = [](const auto& work) {
    try {
      work();
    } catch (const InputError&) {
      return;  // It is reported when the value is read.
    }
  };
  std::vector<TemplatePiece> pieces;
  unless_malformed([&] { pieces = split_template(value.as<std::string>()); });
  for (const TemplatePiece& piece : pieces) {
    unless_malformed([&] {
      for (std::string_view rest = piece.text; !rest.empty();) {
        const Token token = take_token(rest);
        if (token.kind != Token::Kind::name) continue;
        words.emplace(token.text);
        if (piece.is_expression) in_braces.emplace(token.text);
      }
    });
  }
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

bool mentions_param(const Literal& value, const std::string& param, const Literal& document) {
  std::map<std::string, const Literal*> defines;
  for (const Literal::Entry& entry : entries_of(document.find("define")))
    defines[name_of_define(entry.key)] = &entry.value;
  std::set<std::string> words;
  std::set<std::string> in_braces;
  collect_words(value, words, in_braces);
  while (!words.empty()) {
    auto define = defines.extract(words.extract(words.begin()).value());
    if (!define.empty()) collect_words(*define.mapped(), words, in_braces);
  }
  return in_braces.contains(param);
}

}  // namespace flowrun
