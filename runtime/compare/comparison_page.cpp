#include "runtime/compare/comparison_page.h"

#include <map>

#include "core/text.h"
#include "runtime/dashboard/event_files.h"
#include "runtime/dashboard/local_folders.h"
#include "runtime/dashboard/page_parts.h"

namespace flowrun {
namespace {

/// Its curves, and its `clock`: the seconds in steps so far, which leaves out the pauses.
PageJson history_json(const RunRecord& run) {
  Board board;
  Curve clock;
  std::int64_t timed_steps = 0;
  double seconds = 0;
  read_metric_lines(run.folder / metrics_file_name, [&](std::int64_t step, const Metrics& metrics) {
    for (const auto& [name, value] : metrics) {
      board.add({printable(name), step, value});
      if (name != "time/step_s") continue;
      seconds += value * static_cast<double>(step - std::exchange(timed_steps, step));
      clock.add(step, seconds);
    }
  });
  return {{"curves", curves_json(board)}, {"clock", curve_json(clock)}};
}

/// Its `clips` and `pictures`, as they were at the best step, or else the newest.
PageJson exhibits_json(const RunRecord& run, Attachments& attachments) {
  std::map<std::string, Board::Version> chosen;
  read_events(run.folder, [&](Summary summary) {
    if (file_of(summary.content).empty()) return;
    Board::Version& version = chosen[summary.tag];
    if (version.content && run.best && version.step == run.best->step) return;
    version = {summary.step, std::make_shared<Summary::Content>(std::move(summary.content))};
  });
  PageJson clips = PageJson::array();
  PageJson pictures = PageJson::array();
  for (const auto& [tag, version] : chosen) {
    if (std::holds_alternative<Picture>(*version.content)) {
      const bool of_a_clip =
          tag.ends_with("/spectrogram") && chosen.contains(tag.substr(0, tag.rfind('/')));
      if (!of_a_clip) pictures.push_back(exhibit_json(tag, version, attachments));
      continue;
    }
    PageJson& clip = clips.emplace_back(exhibit_json(tag, version, attachments));
    if (const auto picture = chosen.find(tag + "/spectrogram"); picture != chosen.end())
      clip["spectrogram"] = exhibit_json(picture->first, picture->second, attachments);
  }
  return {{"clips", clips}, {"pictures", pictures}};
}

}  // namespace

std::string comparison_page(const std::vector<RunRecord>& runs, TextRows table) {
  Attachments attachments(2 * Board::most_bytes);
  PageJson shown = PageJson::array();
  for (std::size_t index = 0; index < runs.size(); ++index) {
    const RunRecord& run = runs[index];
    const LocalFolders local(run.graph_text);
    for (std::string& cell : table.at(index + 1)) cell = printable(local.removed_from_path(cell));
    PageJson& json = shown.emplace_back(history_json(run));
    json.update(exhibits_json(run, attachments));
    json.update({{"name", printable(run.name)}, {"step", run.step}, {"best", best_json(run.best)}});
  }
  PageJson data;
  data["runs"] = std::move(shown);
  data["table"] = table;
  return filled_page(compare_template(), data, attachments);
}

}  // namespace flowrun
