#include "runtime/dashboard/dashboard.h"

#include <fmt/format.h>

#include <atomic>
#include <mutex>
#include <set>

#include "core/text.h"
#include "runtime/dashboard/board.h"
#include "runtime/dashboard/event_files.h"
#include "runtime/dashboard/report.h"
#include "runtime/errors.h"

namespace flowrun {
namespace {

constexpr const char* config_tag = "config";

/// Indented, which unlike a fence no line of the text can end.
Markdown code_block(std::string_view text) {
  std::string block = "    ";
  for (const char c : text) block += c == '\n' ? std::string("\n    ") : std::string(1, c);
  return {block};
}

std::vector<Summary> summaries_of(std::int64_t step, const Metrics& metrics) {
  std::vector<Summary> summaries;
  for (const auto& [name, value] : metrics) summaries.push_back({printable(name), step, value});
  return summaries;
}

}  // namespace

/// Only the background lane uses it, except where a member is atomic or locked.
struct Dashboard::Contents {
  Contents(const Graph& graph, const std::filesystem::path& folder) : report(graph, folder) {}

  /// Keeps the first failure of each `task` for the step's thread to say.
  bool attempt(const char* task, const std::function<void()>& work) {
    try {
      work();
      return true;
    } catch (const std::exception& error) {
      const std::scoped_lock lock(warnings_mutex);
      if (failed_tasks.insert(task).second) {
        warnings.push_back(fmt::format("could not {}, which does not affect training: {}", task,
                                       plain_message(error)));
      }
      return false;
    }
  }

  void with_events(const std::function<void()>& work) { attempt("write TensorBoard's file", work); }

  void add(Summary summary) {
    with_events([&] { events.add({&summary, 1}); });
    board.add(std::move(summary));
  }

  /// Curves come from metrics.jsonl, which a checkpoint is never ahead of. So the event files also
  /// get back the numbers that they lost in a power cut.
  void recall(const std::filesystem::path& folder, std::int64_t kept_step) {
    std::int64_t numbers_end = -1;
    with_events([&] {
      events.open(folder, kept_step, [&](Summary summary) {
        if (std::holds_alternative<double>(summary.content)) {
          numbers_end = summary.step;
        } else {
          board.add(std::move(summary));
        }
      });
    });
    read_metric_lines(folder / metrics_file_name, [&](std::int64_t step, const Metrics& metrics) {
      add_numbers(step, metrics, /*to_events=*/step > numbers_end);
    });
    with_events([&] { events.mark_start(kept_step + 1); });
  }

  void add_numbers(std::int64_t step, const Metrics& metrics, bool to_events) {
    std::vector<Summary> summaries = summaries_of(step, metrics);
    if (to_events) with_events([&] { events.add(summaries); });
    for (Summary& summary : summaries) board.add(std::move(summary));
  }

  void add_config_if_new(std::int64_t step, const Graph& graph) {
    const Markdown config = code_block(graph.resolved_toml);
    const Board::Version* shown = board.newest(config_tag);
    if (shown == nullptr || std::get<Markdown>(*shown->content).text != config.text) {
      add({config_tag, step, config});
    }
  }

  void write_report(const RunStatus& status) {
    Instant next = now() + std::chrono::minutes(1);
    report_written = attempt("write the report", [&] { next = report.write(status, board); });
    next_report = next;
  }

  EventFiles events;
  Board board;
  ReportWriter report;
  bool report_written = false;
  std::atomic<Instant> next_report{now()};

  std::mutex warnings_mutex;
  std::set<std::string> failed_tasks;
  std::vector<std::string> warnings;
};

Dashboard::Dashboard(const Graph& graph, Host host) : graph_(&graph), host_(std::move(host)) {}

Dashboard::~Dashboard() {
  // The background lane has ended by now.
  if (!is_open() || status_.state != RunStatus::State::running) return;
  status_.state = RunStatus::State::failed;
  contents_->write_report(status_);
}

void Dashboard::open(const std::filesystem::path& folder, const std::string& flow,
                     std::optional<std::int64_t> resumed, const std::optional<BestScore>& best) {
  folder_ = folder;
  flow_ = flow;
  status_.step = resumed.value_or(0);
  contents_ = std::make_unique<Contents>(*graph_, folder_);
  note_best(best);
  host_.post(flow_, [this, kept_step = resumed.value_or(-1)] {
    contents_->attempt("recall the run so far", [&] {
      contents_->recall(folder_, kept_step);
      contents_->add_config_if_new(kept_step + 1, *graph_);
    });
  });
}

void Dashboard::update(const RunStatus& status, const std::function<std::string()>& timings) {
  if (!is_open()) return;
  pass_on_warnings();
  note_best(status.best);
  std::string known_timings = std::move(status_.timings);
  status_ = status;
  const bool due = now() >= contents_->next_report.load();
  status_.timings = due ? timings() : std::move(known_timings);
  if (!due) return;
  contents_->next_report = Instant::max();
  host_.post(flow_, [this, status = status_] { contents_->write_report(status); });
}

std::optional<std::filesystem::path> Dashboard::close(RunStatus status) {
  if (!is_open()) return std::nullopt;
  status_ = std::move(status);
  host_.post(flow_, [this] { contents_->write_report(status_); });
  host_.wait();
  pass_on_warnings();
  if (!contents_->report_written) return std::nullopt;
  return folder_ / report_file_name;
}

void Dashboard::show(std::int64_t step, const Metrics& metrics) {
  if (is_open()) contents_->add_numbers(step, metrics, /*to_events=*/true);
}

void Dashboard::show(std::int64_t step, const std::string& tag,
                     const std::function<Summary::Content()>& make) {
  if (!is_open()) return;
  const std::string name = printable(tag);
  const Board::Version* shown = contents_->board.newest(name);
  if (shown != nullptr && shown->step >= step) return;
  contents_->attempt("draw something for the report",
                     [&] { contents_->add({name, step, make()}); });
}

void Dashboard::note_best(const std::optional<BestScore>& best) {
  if (!best || (status_.best && status_.best->step == best->step)) return;
  status_.best = best;
  host_.post(flow_, [this, step = best->step] { contents_->board.set_best_step(step); });
}

void Dashboard::pass_on_warnings() {
  const std::scoped_lock lock(contents_->warnings_mutex);
  for (const std::string& warning : std::exchange(contents_->warnings, {})) host_.warn(warning);
}

}  // namespace flowrun
