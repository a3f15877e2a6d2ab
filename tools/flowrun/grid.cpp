#include "tools/flowrun/grid.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include "core/diagnostic.h"
#include "core/read/arguments.h"
#include "core/text.h"
#include "runtime/digest.h"

namespace flowrun {
namespace {

[[noreturn]] void refuse_sweep(const std::string& sweep, const std::string& why) {
  throw InputError(printable(fmt::format("--sweep {}: {}", in_quotes(sweep), why)));
}

std::vector<std::string> split_values(const std::string& sweep, std::size_t start) {
  std::vector<std::string> values(1);
  int depth = 0;
  char quote = 0;
  for (const char c : sweep.substr(start)) {
    std::string& value = values.back();
    if (quote != 0) {
      if (c == quote) quote = 0;
    } else if ((c == '"' || c == '\'') && (value.empty() || depth > 0)) {
      quote = c;
    } else if (c == '[' || c == '{' || c == '(') {
      ++depth;
    } else if (c == ']' || c == '}' || c == ')') {
      --depth;
    } else if (depth == 0 && c == ',') {
      values.emplace_back();
      continue;
    }
    if (c != ' ' || !value.empty()) value += c;
  }
  if (depth != 0 || quote != 0) refuse_sweep(sweep, "a bracket or a quote is not closed");
  if (std::ranges::count(values, "") > 0) refuse_sweep(sweep, "one of its values is empty");
  if (std::set(values.begin(), values.end()).size() < values.size())
    refuse_sweep(sweep, "it has a value twice");
  return values;
}

/// Text that needs no quotes in a shell, and is cut to `longest`. If that changes it, a digest
/// keeps it apart from others.
std::string folder_safe(const std::string& text, std::string_view marks, std::size_t longest) {
  std::string safe = text.substr(text.size() - std::min(text.size(), longest));
  for (char& c : safe) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && marks.find(c) == std::string::npos)
      c = '_';
  }
  return safe == text ? safe : fmt::format("{}-{:.6}", safe, digest_of(text));
}

}  // namespace

std::vector<GridPoint> grid_of(const std::vector<std::string>& sweeps,
                               const std::vector<std::string>& others) {
  constexpr std::size_t most_runs = 1000;
  std::set<std::string> keys;
  for (const std::string& argument : others) keys.insert(key_of_argument(argument));
  std::vector<GridPoint> grid(1);
  for (const std::string& sweep : sweeps) {
    const std::string key = key_of_argument(sweep);
    if (key.empty() || key == sweep) refuse_sweep(sweep, "write NAME=A,B as in lr=1e-3,3e-4");
    if (!keys.insert(key).second) refuse_sweep(sweep, "the command sets " + key + " twice");
    const std::vector<std::string> values = split_values(sweep, key.size() + 1);
    if (grid.size() * values.size() > most_runs)
      refuse_sweep(sweep, fmt::format("a sweep may have {} runs at most", most_runs));
    for (const GridPoint& point : std::exchange(grid, {})) {
      for (const std::string& value : values) {
        GridPoint& next = grid.emplace_back(point);
        next.name += fmt::format("{}{}={}", point.name.empty() ? "" : ",",
                                 folder_safe(key, "._", 48), folder_safe(value, "._+-", 32));
        next.overrides.push_back(fmt::format("{}={}", key, value));
      }
    }
  }
  for (GridPoint& point : grid) point.name = folder_safe(point.name, "._+-=,", 200);
  return grid;
}

}  // namespace flowrun
