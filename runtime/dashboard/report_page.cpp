#include "runtime/dashboard/report_page.h"

#include <glib.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "runtime/dashboard/local_folders.h"
#include "runtime/store/skipped_file.h"

namespace flowrun {
namespace {

using PageJson = nlohmann::json;

/// The page's sounds and pictures, each once, as far as they fit.
class Attachments {
 public:
  /// Its number, or null if there is no room. The bytes must outlive this object.
  PageJson add(std::string_view bytes) {
    const auto known = std::ranges::find(files_, bytes);
    if (known != files_.end()) return known - files_.begin();
    if (bytes.size() > room_) return nullptr;
    room_ -= bytes.size();
    files_.push_back(bytes);
    return files_.size() - 1;
  }

  /// A line of base64 for each.
  void append_to(std::string& page) const {
    for (const std::string_view bytes : files_) {
      g_autofree const char* text =
          g_base64_encode(reinterpret_cast<const guchar*>(bytes.data()), bytes.size());
      page.append(text).push_back('\n');
    }
  }

 private:
  std::size_t room_ = 12U << 20U;
  std::vector<std::string_view> files_;
};

PageJson curves_json(const Board& board) {
  PageJson curves = PageJson::array();
  for (const auto& [tag, curve] : board.curves()) {
    PageJson points = PageJson::array();
    for (const Curve::Stretch& stretch : curve.stretches()) {
      points.push_back(PageJson::array({stretch.step, stretch.mean, stretch.min, stretch.max}));
    }
    curves.push_back({{"tag", tag}, {"last", curve.last()}, {"points", std::move(points)}});
  }
  return curves;
}

/// Null for what the page does not show.
PageJson content_json(const Summary::Content& content, Attachments& attachments) {
  if (const auto* clip = std::get_if<SoundClip>(&content)) {
    return {{"kind", "clip"}, {"file", attachments.add(clip->wav)}, {"rate", clip->rate}};
  }
  if (const auto* picture = std::get_if<Picture>(&content)) {
    return {{"kind", "picture"},
            {"file", attachments.add(picture->png)},
            {"width", picture->width},
            {"height", picture->height}};
  }
  const auto* histogram = std::get_if<Histogram>(&content);
  if (histogram == nullptr || histogram->edges.empty()) return nullptr;
  std::vector<std::int64_t> counts;
  for (const double count : histogram->counts) counts.push_back(static_cast<std::int64_t>(count));
  return {{"kind", "histogram"},           {"min", histogram->min},
          {"max", histogram->max},         {"sum", histogram->sum},
          {"squares", histogram->squares}, {"from", histogram->edges.front()},
          {"to", histogram->edges.back()}, {"counts", counts}};
}

/// The newest of every tag come before any older one, so that they get the room.
PageJson exhibits_json(const Board& board, Attachments& attachments) {
  PageJson shown = PageJson::array();
  const auto add = [&](const Summary& summary) {
    PageJson entry = content_json(summary.content, attachments);
    if (entry.is_null()) return;
    entry["tag"] = summary.tag;
    entry["step"] = summary.step;
    shown.push_back(std::move(entry));
  };
  for (const Board::Exhibit& exhibit : board.exhibits()) add(exhibit.back());
  for (const Board::Exhibit& exhibit : board.exhibits()) {
    if (exhibit.size() > 1) add(exhibit.front());
  }
  return shown;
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

/// Without a '<', nothing in the JSON can end the element that holds it.
void append_json(std::string& page, const PageJson& json) {
  for (const char c : json.dump(-1, ' ', false, PageJson::error_handler_t::replace)) {
    if (c == '<') {
      page += "\\u003c";
    } else {
      page += c;
    }
  }
}

}  // namespace

std::string report_page(const Graph& graph, const std::filesystem::path& folder,
                        const RunStatus& status, const Board& board, const TimedGraph& drawing) {
  constexpr std::array states{"running", "paused", "finished", "failed"};
  const PageJson timings = PageJson::parse(status.timings, nullptr, /*allow_exceptions=*/false);
  const LocalFolders local(graph.resolved_toml);
  Attachments attachments;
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

  std::string page;
  std::string_view rest = report_template();
  const auto copy_up_to = [&](std::string_view slot) {
    const std::size_t place = rest.find(slot);
    page += rest.substr(0, place);
    rest.remove_prefix(place + slot.size());
  };
  copy_up_to("{{run}}");
  append_json(page, run);
  copy_up_to("{{attachments}}");
  attachments.append_to(page);
  page += rest;
  return page;
}

}  // namespace flowrun
