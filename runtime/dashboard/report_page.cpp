#include "runtime/dashboard/report_page.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "runtime/dashboard/local_folders.h"
#include "runtime/dashboard/page_parts.h"
#include "runtime/store/parent_file.h"
#include "runtime/store/skipped_file.h"

namespace flowrun {
namespace {

/// The newest of every tag come before any older one, so that they get the room.
PageJson exhibits_json(const Board& board, Attachments& attachments) {
  for (const Board::Exhibit& exhibit : board.exhibits())
    exhibit_json(exhibit.tag, exhibit.versions.back(), attachments);
  PageJson shown = PageJson::array();
  for (const auto& [tag, versions] : board.exhibits()) {
    PageJson entry;
    for (std::size_t i = 0; i < versions.size(); ++i) {
      // An original clip comes again at every step, and need not be hashed each time.
      if (i == 0 || versions[i].content != versions[i - 1].content)
        entry = exhibit_json(tag, versions[i], attachments);
      if (!entry.is_null()) shown.emplace_back(entry)["step"] = versions[i].step;
    }
  }
  return shown;
}

PageJson parent_json(const std::filesystem::path& folder) {
  const std::optional<Parent> parent = read_parent_file(folder);
  if (!parent) return nullptr;
  return {{"name", printable(parent->name())}, {"step", parent->step}};
}

PageJson skipped_json(const std::filesystem::path& folder, const RunStatus& status,
                      const LocalFolders& local) {
  constexpr std::size_t most_rows = 200;
  auto rows = first_skipped_rows(folder / "skipped.csv", most_rows);
  for (std::vector<std::string>& row : rows) {
    for (std::string& cell : row) cell = printable(local.removed_from_path(cell));
  }
  return {{"count", std::max(status.skipped_files, rows.size())}, {"rows", rows}};
}

}  // namespace

std::string report_page(const Graph& graph, const std::filesystem::path& folder,
                        const RunStatus& status, const Board& board, const TimedGraph& drawing) {
  constexpr std::array states{"running", "paused", "finished", "failed"};
  const PageJson timings = PageJson::parse(status.timings, nullptr, /*allow_exceptions=*/false);
  const LocalFolders local(graph.resolved_toml);
  constexpr std::size_t room_for_drawing = 2U << 20U;
  Attachments attachments(Board::most_bytes + room_for_drawing);
  PageJson run = {{"name", printable(graph.name)},
                  {"preset", printable(graph.preset)},
                  {"folder", printable(local.removed_from_path(weakly_canonical(folder).string()))},
                  {"state", states.at(static_cast<std::size_t>(status.state))},
                  {"step", status.step},
                  {"steps", status.steps ? PageJson(*status.steps) : PageJson()},
                  {"written", std::time(nullptr)},
                  {"config", local.removed_from(graph.resolved_toml)},
                  {"timings", timings.contains("nodes") ? timings : PageJson()},
                  {"drawing", drawing.svg.empty() ? PageJson() : attachments.add(drawing.svg)},
                  {"whyNoDrawing", drawing.why_not}};
  run["curves"] = curves_json(board);
  run["exhibits"] = exhibits_json(board, attachments);
  run["skipped"] = skipped_json(folder, status, local);
  run["best"] = best_json(status.best);
  run["parent"] = parent_json(folder);
  return filled_page(report_template(), run, attachments);
}

}  // namespace flowrun
