#include "nodes/corpus/name_pattern.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/diagnostic.h"
#include "core/text.h"
#include "nodes/io/names.h"

namespace flowrun {

NamePattern::NamePattern(std::string text) : text_(std::move(text)) {
  const auto refusal = [&](const std::string& why) {
    return InputError(fmt::format("the pattern {} {}", in_quotes(text_), why));
  };
  for (std::size_t at = 0; at < text_.size(); ++at) {
    const char letter = text_[at];
    if (letter == '}') throw refusal("has a } without a {");
    if (letter != '{' && letter != '*') {
      (gaps_.empty() ? start_ : gaps_.back().then) += letter;
      continue;
    }
    if (!gaps_.empty() && gaps_.back().then.empty()) {
      throw refusal("has two fields or stars with nothing between them");
    }
    gaps_.push_back({.is_field = letter == '{'});
    if (letter == '*') continue;
    const std::size_t close = text_.find('}', at);
    if (close == std::string::npos) throw refusal("has a { without a }");
    std::string field = text_.substr(at + 1, close - at - 1);
    if (!is_identifier(field)) throw refusal("cannot have a field named " + in_quotes(field));
    if (std::ranges::count(fields_, field) > 0) throw refusal("has " + in_quotes(field) + " twice");
    fields_.push_back(std::move(field));
    at = close;
  }
  if (fields_.empty()) throw refusal("has no field");
}

std::optional<std::vector<std::string_view>> NamePattern::match(std::string_view name) const {
  // With only as many slashes as the pattern has, none is left over for a gap.
  for (auto extra = std::ranges::count(name, '/') - std::ranges::count(text_, '/'); extra > 0;
       --extra) {
    name.remove_prefix(name.find('/') + 1);
  }
  auto parts = match_whole(without_extension(name));
  return parts ? parts : match_whole(name);
}

std::optional<std::vector<std::string_view>> NamePattern::match_whole(std::string_view name) const {
  if (!name.starts_with(start_)) return std::nullopt;
  name.remove_prefix(start_.size());
  std::vector<std::string_view> parts;
  for (const Gap& gap : gaps_) {
    const std::size_t least = gap.is_field ? 1 : 0;
    const bool is_last = &gap == &gaps_.back();
    if (is_last && !name.ends_with(gap.then)) return std::nullopt;
    const std::size_t end = is_last ? name.size() - gap.then.size() : name.find(gap.then, least);
    if (end == std::string_view::npos || end < least) return std::nullopt;
    if (gap.is_field) parts.push_back(name.substr(0, end));
    name.remove_prefix(end + gap.then.size());
  }
  return parts;
}

}  // namespace flowrun
