#include "nodes/corpus/manifest/lhotse.h"

#include <algorithm>
#include <filesystem>

#include "core/text.h"

namespace flowrun {
namespace {

using JsonValue = simdjson::simdjson_result<simdjson::dom::element>;

/// Empty for anything but text.
std::string_view json_text(const JsonValue& value) {
  std::string_view text;
  return value.get(text) == simdjson::SUCCESS ? text : std::string_view();
}

/// A list's elements, or else the value alone, if there is one.
template <class Element>
std::vector<Element> json_elements(const JsonValue& value) {
  std::vector<Element> elements;
  Element element{};
  if (value.get(element) == simdjson::SUCCESS) return {element};
  simdjson::dom::array list;
  if (value.get(list) != simdjson::SUCCESS) return elements;
  for (const simdjson::dom::element one : list) {
    if (one.get(element) == simdjson::SUCCESS) elements.push_back(element);
  }
  return elements;
}

std::vector<LhotseReader::Source> sources_in(JsonObject recording) {
  for (const JsonObject transform : json_elements<JsonObject>(recording["transforms"])) {
    if (json_text(transform["name"]) == "Resample") continue;
    throw BadJsonRow("its recording has a transform that only Lhotse can apply; store the audio");
  }
  std::vector<LhotseReader::Source> sources;
  for (const JsonObject source : json_elements<JsonObject>(recording["sources"])) {
    if (json_text(source["type"]) != "file") {
      throw BadJsonRow("its source is of the type " + in_quotes(json_text(source["type"])) +
                       ", and flowrun reads only files; store the audio");
    }
    sources.push_back({std::string(json_text(source["source"])),
                       json_elements<std::int64_t>(source["channels"])});
  }
  return sources;
}

}  // namespace

bool LhotseReader::add(JsonObject row, std::int64_t line) {
  if (row["tracks"].is_array())
    throw BadJsonRow("it is a mix of cuts, which only Lhotse can make; store the audio");
  std::vector<JsonObject> objects = json_elements<JsonObject>(row["supervisions"]);
  objects.insert(objects.begin(), row);
  const std::vector<JsonObject> recording = json_elements<JsonObject>(row["recording"]);
  const std::string_view id = json_text(row["recording_id"]);
  const std::vector<Source> sources = !recording.empty() ? sources_in(recording[0])
                                      : !id.empty()      ? sources_of_recording(id)
                                                         : sources_in(row);
  const std::vector<std::int64_t> wanted = json_elements<std::int64_t>(row["channel"]);
  bool added = false;
  for (const auto& [path, channels] : sources) {
    const auto found = std::ranges::find_first_of(channels, wanted);
    if (!wanted.empty() && found == channels.end()) continue;
    std::optional<Segment> segment = request_->segments ? segment_in(row, "start") : std::nullopt;
    if (segment && wanted.size() == 1 && channels.size() > 1)
      segment->channel = found - channels.begin();
    table_->add(path, objects, line, segment);
    added = true;
  }
  return added;
}

const std::vector<LhotseReader::Source>& LhotseReader::sources_of_recording(std::string_view id) {
  if (recordings_.empty()) {
    constexpr std::string_view word = "supervisions";
    std::string name = std::filesystem::path(request_->name).filename();
    const std::size_t at = name.find(word);
    if (at == std::string::npos ||
        !request_->has_beside(name.replace(at, word.size(), "recordings")))
      throw BadJsonRow("no file is named, and there is no manifest of recordings beside this one");
    ManifestLines lines(*request_, name);
    for_each_json_row(lines, lines.start().starts_with('['), [&](JsonObject row, std::int64_t) {
      recordings_.emplace(json_text(row["id"]), sources_in(row));
    });
  }
  const auto found = recordings_.find(id);
  if (found == recordings_.end()) throw BadJsonRow("there is no recording " + in_quotes(id));
  return found->second;
}

}  // namespace flowrun
