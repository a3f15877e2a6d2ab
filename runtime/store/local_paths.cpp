#include "runtime/store/local_paths.h"

#include "core/check/stored_shapes.h"
#include "core/text.h"

namespace flowrun {
namespace {

/// Calls `visit` with what lies before each path, and the path. Returns the rest. A path is quoted
/// text that starts with a slash, in TOML or within an expression.
template <class Visit>
std::string_view split_at_paths(std::string_view value, const Visit& visit) {
  constexpr std::string_view before_a_text = " [(,\"";
  std::size_t done = 0;
  for (std::size_t at = 0; at + 1 < value.size(); ++at) {
    const char quote = value[at];
    if ((quote != '"' && quote != '\'') || value[at + 1] != '/' ||
        (at > 0 && before_a_text.find(value[at - 1]) == std::string_view::npos))
      continue;
    std::string path;
    std::size_t end = at + 1;
    for (; end < value.size() && value[end] != quote; ++end) {
      if (value[end] == '\\' && end + 1 < value.size()) ++end;
      path += value[end];
    }
    visit(value.substr(done, at + 1 - done), path);
    done = at = end;
  }
  return value.substr(done);
}

}  // namespace

std::vector<std::string> paths_in(std::string_view value) {
  std::vector<std::string> paths;
  split_at_paths(value, [&](std::string_view, const std::string& path) { paths.push_back(path); });
  return paths;
}

std::string without_paths(std::string_view value) {
  std::string result;
  const std::string_view rest =
      split_at_paths(value, [&](std::string_view before, const std::string& path) {
        result.append(before).append(hidden_path).append(member_of(path));
      });
  return result.append(rest);
}

std::string_view member_of(std::string_view path) {
  const std::size_t colon = path.rfind(':');
  return colon != std::string_view::npos && is_identifier(path.substr(colon + 1))
             ? path.substr(colon)
             : std::string_view();
}

}  // namespace flowrun
