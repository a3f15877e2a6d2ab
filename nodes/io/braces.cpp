#include "nodes/io/braces.h"

#include <fmt/format.h>

#include <regex>
#include <set>

#include "core/diagnostic.h"
#include "core/text.h"

namespace flowrun {
namespace {

constexpr std::int64_t most_brace_names = 1'000'000;

[[noreturn]] void refuse_braces(const std::string& pattern) {
  throw InputError(fmt::format("the ranges in {} must rise, and give at most {} names",
                               in_quotes(pattern), most_brace_names));
}

/// What the text between two braces stands for; nothing if it is neither a range nor a list.
std::vector<std::string> brace_choices(const std::string& inside, const std::string& pattern) {
  static const std::regex range(R"((\d{1,15})\.\.(\d{1,15}))");
  std::vector<std::string> choices;
  if (std::smatch found; std::regex_match(inside, found, range)) {
    const std::int64_t first = std::stoll(found[1]);
    const std::int64_t last = std::stoll(found[2]);
    if (last < first || last - first >= most_brace_names) refuse_braces(pattern);
    for (std::int64_t number = first; number <= last; ++number)
      choices.push_back(fmt::format("{:0{}}", number, found[1].length()));
  } else if (inside.find(',') != std::string::npos) {
    choices = split_at(inside, ",");
  }
  return choices;
}

}  // namespace

std::vector<std::string> expand_braces(const std::string& pattern) {
  std::vector<std::string> waiting = split_at(pattern, "::");
  // Inner braces come first, which can give a name twice.
  std::set<std::string> names;
  for (std::int64_t made = 0; !waiting.empty();) {
    const std::string text = std::move(waiting.back());
    waiting.pop_back();
    std::vector<std::string> choices;
    std::size_t open = text.size();
    std::size_t close = 0;
    while (choices.empty() && open > 0 && (open = text.rfind('{', open - 1)) != std::string::npos) {
      close = text.find('}', open);
      if (close != std::string::npos)
        choices = brace_choices(text.substr(open + 1, close - open - 1), pattern);
    }
    if (choices.empty()) names.insert(text);
    made += std::max<std::int64_t>(0, std::ssize(choices) - 1);
    if (!choices.empty() && made >= most_brace_names) refuse_braces(pattern);
    for (const std::string& choice : choices)
      waiting.push_back(text.substr(0, open) + choice + text.substr(close + 1));
  }
  return {names.begin(), names.end()};
}

}  // namespace flowrun
