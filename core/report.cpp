#include "core/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "core/limits.h"
#include "core/text.h"

namespace flowrun {

Report Report::muted() {
  Report report;
  report.muted_ = true;
  return report;
}

void Report::add(Diagnostic diagnostic) {
  if (muted_) return;
  // One line can be reached many times: through a param, or in a subgraph that is used twice.
  const auto same = [&](const Diagnostic& other) {
    return other.where == diagnostic.where && other.message == diagnostic.message;
  };
  if (std::ranges::none_of(diagnostics_, same)) diagnostics_.push_back(std::move(diagnostic));
}

void Report::error(const Location& where, std::string message, std::string fix) {
  ++tally.mistakes;
  if (!remark_.empty()) message += " (" + remark_ + ")";
  add({Diagnostic::Severity::error, where, std::move(message), std::move(fix), node});
  const auto errors =
      std::ranges::count(diagnostics_, Diagnostic::Severity::error, &Diagnostic::severity);
  if (static_cast<std::size_t>(errors) < limits::diagnostics) return;
  node.clear();
  fatal({}, fmt::format("stopped after {} errors", errors));
}

void Report::warning(const Location& where, std::string message, std::string fix) {
  if (diagnostics_.size() >= limits::diagnostics) return;
  add({Diagnostic::Severity::warning, where, std::move(message), std::move(fix), node});
}

void Report::fatal(const Location& where, std::string message, std::string fix) {
  add({Diagnostic::Severity::error, where, std::move(message), std::move(fix), node});
  throw LoadStopped();
}

void Report::unknown(const Location& where, std::string_view kind, std::string_view name,
                     const std::vector<std::string>& known) {
  if (excused.contains(name)) {
    follow_up();
  } else {
    error(where, fmt::format("there is no {} {}", kind, in_quotes(name)), suggestion(name, known));
  }
}

void Report::spend(std::size_t bytes, const Location& where) {
  spent_ += bytes;
  if (spent_ <= limits::expanded_bytes) return;
  fatal(where, fmt::format("the graph expands to more than {} bytes", limits::expanded_bytes),
        "look for params or subgraphs that repeat each other many times");
}

Diagnostics Report::sorted() const {
  Diagnostics result = diagnostics_;
  std::ranges::sort(result, {}, [](const Diagnostic& diagnostic) {
    const Location& at = diagnostic.where;
    const std::string_view file = at.source ? std::string_view(at.source->name) : "";
    return std::tuple(!at.source, file, at.line, at.column, std::string_view(diagnostic.message));
  });
  return result;
}

std::string suggestion(std::string_view name, const std::vector<std::string>& known) {
  if (known.empty()) return {};
  const std::string guess = closest(name, known);
  return guess.empty() ? "choose from: " + listed(known) : "did you mean " + in_quotes(guess) + "?";
}

std::string type_suggestion(std::string_view name, const std::vector<std::string>& known) {
  constexpr std::size_t shown = 5;
  if (known.size() <= 2 * shown || !closest(name, known).empty()) return suggestion(name, known);
  return fmt::format("the nearest are {}; `flowrun --list` has all",
                     listed(nearest(name, known, shown)));
}

std::string listed(const std::vector<std::string>& names) {
  constexpr std::size_t most = 150;
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), most); ++i) {
    text += (i > 0 ? ", " : "") + names[i];
  }
  return names.size() > most ? text + ", ..." : text;
}

}  // namespace flowrun
