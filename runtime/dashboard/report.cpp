#include "runtime/dashboard/report.h"

#include <algorithm>

#include "runtime/dashboard/report_page.h"
#include "runtime/files.h"

namespace flowrun {
namespace {

constexpr std::chrono::seconds least_pause(10);

/// When work that has just ended may be done again, and still take a negligible share of one core.
Instant next_turn(Instant began) {
  constexpr int pause_per_work = 300;
  const Instant ended = now();
  return ended + std::max<Instant::duration>(least_pause, pause_per_work * (ended - began));
}

}  // namespace

ReportWriter::ReportWriter(const Graph& graph, std::filesystem::path folder)
    : graph_(&graph), folder_(std::move(folder)), next_drawing_(now() + least_pause) {}

Instant ReportWriter::write(RunStatus status, const Board& board) {
  const std::filesystem::path stored = folder_ / "timings.json";
  if (status.timings.empty() && exists(stored)) status.timings = read_file(stored);

  // The drawing costs far more than the page, so it has a pace of its own.
  const bool last = status.state != RunStatus::State::running;
  const bool can_draw = !status.timings.empty() && !drawing_.too_slow;
  if (const Instant began = now(); can_draw && (last || began >= next_drawing_)) {
    drawing_ = draw_timed_graph(*graph_, status.timings);
    next_drawing_ = next_turn(began);
  }
  const Instant began = now();
  replace_file(folder_ / report_file_name, report_page(*graph_, folder_, status, board, drawing_));
  return next_turn(began);
}

}  // namespace flowrun
