#include "runtime/exec/progress.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "runtime/exec/session.h"

namespace flowrun {
namespace {

constexpr std::chrono::milliseconds redraw_interval{100};
constexpr std::chrono::seconds longest_silence{30};

std::string progress_bar(std::int64_t done, std::int64_t total) {
  constexpr std::int64_t width = 16;
  if (total == 0) return "";
  return fmt::format("[{:.<{}}] ", std::string(std::min(width, width * done / total), '#'), width);
}

}  // namespace

std::string format_duration(double seconds) {
  const std::int64_t whole = std::llround(std::min(seconds, 1e12));
  const std::int64_t hours = whole / 3600;
  if (hours >= 48) return fmt::format("{}d {}h", hours / 24, hours % 24);
  if (hours > 0) return fmt::format("{}:{:02}:{:02}", hours, whole / 60 % 60, whole % 60);
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

std::string format_metrics(const Metrics& metrics) {
  std::string text;
  for (const auto& [name, value] : metrics) {
    if (is_detail(name)) continue;
    const std::string_view shown =
        std::string_view(name).substr(name.starts_with("train/") ? 6 : 0);
    text += fmt::format("  {} {:.4g}", printable(shown), value);
  }
  return text;
}

Progress::Progress(Session& session, std::int64_t first_step, std::optional<std::int64_t> steps)
    : session_(&session),
      first_step_(first_step),
      steps_(steps),
      began_(now()),
      last_shown_(began_) {}

void Progress::update(std::int64_t step, const Metrics& metrics) {
  Console& console = session_->console();
  if (const std::string values = format_metrics(metrics); !values.empty()) {
    console.say(position(step) + values + (console.interactive() ? "" : pace(step)));
  } else if (now() - last_shown_ < (console.interactive() ? redraw_interval : longest_silence)) {
    return;
  } else if (!console.interactive()) {
    console.say(position(step) + losses() + pace(step));
  }
  console.status(progress_bar(step, steps_.value_or(0)) + position(step) + pace(step) + losses());
  last_shown_ = now();
}

std::string Progress::position(std::int64_t step) const {
  return steps_ ? fmt::format("step {}/{}", step, *steps_) : fmt::format("step {}", step);
}

std::string Progress::pace(std::int64_t step) const {
  if (step <= first_step_) return "";
  const double elapsed = seconds_between(began_, now());
  const double each = elapsed / static_cast<double>(step - first_step_);
  std::string text =
      each < 1 ? fmt::format("  {:.1f} steps/s", 1 / each) : fmt::format("  {:.2f} s/step", each);
  if (steps_)
    text += fmt::format("  {} left", format_duration(each * static_cast<double>(*steps_ - step)));
  return text;
}

std::string Progress::losses() const {
  std::string text;
  for (const auto& optimizer : session_->optimizers()) {
    if (std::isnan(optimizer->last_loss())) continue;
    text += fmt::format("  {} loss {:.3g}", optimizer->declared().name, optimizer->last_loss());
  }
  return text;
}

RoundProgress::RoundProgress(Console& console, std::string name, std::int64_t rounds)
    : console_(&console),
      name_(std::move(name)),
      rounds_(rounds),
      began_(now()),
      last_shown_(began_) {}

void RoundProgress::update(std::int64_t done) {
  const bool interactive = console_->interactive();
  const bool at_an_end = interactive && rounds_ > 1 && (done == 1 || done == rounds_);
  if (!at_an_end && now() - last_shown_ < (interactive ? redraw_interval : longest_silence)) return;
  last_shown_ = now();
  const double each = seconds_between(began_, last_shown_) / static_cast<double>(done);
  const std::string line =
      fmt::format("{}{} {}/{}  {} left", progress_bar(done, rounds_), name_, done, rounds_,
                  format_duration(each * static_cast<double>(rounds_ - done)));
  if (interactive) {
    console_->status(line);
  } else {
    console_->say(line);
  }
}

}  // namespace flowrun
