#include "nodes/corpus/manifest/json_rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "nodes/io/names.h"

namespace flowrun {
namespace {

void visit_json_array(ManifestLines& lines,
                      const std::function<void(JsonObject, std::int64_t)>& visit) {
  simdjson::dom::parser parser;
  simdjson::dom::array rows;
  if (const auto error = parser.parse(without_non_finite(lines.take_whole())).get(rows)) {
    lines.fail(1, fmt::format("this is not one JSON array of objects. {}",
                              simdjson::error_message(error)));
  }
  std::int64_t number = 0;
  for (const simdjson::dom::element row : rows) {
    try {
      ++number;
      if (!row.is_object()) throw BadJsonRow(R"(it is not an object, such as {"path": "a.wav"})");
      visit(row.get_object().value(), number);
    } catch (const BadJsonRow& bad) {
      lines.fail(1, fmt::format("in entry {} of the array, {}: {}", number,
                                in_quotes(simdjson::minify(row)), bad.what()));
    }
  }
}

/// Also in quotes, as some tools write all values.
std::optional<double> seconds_in(JsonObject object, std::string_view key) {
  simdjson::dom::element value;
  if (object[key].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
  Literal number;
  if (value.is_number()) number = value.get_double().value();
  if (value.is_string()) number = parse_cell_number(value.get_string().value());
  if (!number.is_number() || number.number() < 0)
    throw BadJsonRow(fmt::format("\"{}\" is no number of seconds", key));
  return number.number();
}

/// In one spelling, since a run's checksum of its data covers the cells.
std::string json_cell(simdjson::dom::element value) {
  if (value.is_null()) return {};
  if (value.is_string()) return nlohmann::json(value.get_string().value()).dump();
  if (value.type() == simdjson::dom::element_type::DOUBLE)
    return nlohmann::json(value.get_double().value()).dump();
  std::string text = simdjson::minify(value);
  if (!value.is_array() && !value.is_object()) return text;
  const nlohmann::json nested = parse_shallow_json(text);
  if (nested.is_discarded()) throw BadJsonRow("its values are nested too deeply");
  return nested.dump();
}

}  // namespace

void for_each_json_row(ManifestLines& lines, bool as_array,
                       const std::function<void(JsonObject, std::int64_t)>& visit) {
  if (as_array) {
    visit_json_array(lines, visit);
    return;
  }
  simdjson::dom::parser parser;
  for (std::string line; lines.take_filled(line);) {
    try {
      JsonObject row;
      const auto error = parser.parse(without_non_finite(line)).get(row);
      if (error == simdjson::DEPTH_ERROR) throw BadJsonRow("its values are nested too deeply");
      if (error != simdjson::SUCCESS) {
        throw BadJsonRow(fmt::format(
            R"(this is not a JSON object; put one whole object on each line, as in {{"path": "a.wav"}}. {})",
            simdjson::error_message(error)));
      }
      visit(row, lines.number());
    } catch (const BadJsonRow& bad) {
      lines.fail(lines.number(), fmt::format("{}: {}", in_quotes(line), bad.what()));
    }
  }
}

std::optional<Segment> segment_in(JsonObject object, std::string_view start_key) {
  const std::optional<double> start = seconds_in(object, start_key);
  if (!start) return std::nullopt;
  // NeMo takes a duration of 0 for the rest of the file.
  const double duration = seconds_in(object, "duration").value_or(0);
  return Segment{*start, duration > 0 ? *start + duration : INFINITY};
}

JsonTable::JsonTable(const ManifestRequest& request)
    : request_(&request), kinds_(request.fields.size()) {
  for (const std::string& field : request.fields) keys_.push_back(column_key(field));
}

void JsonTable::add(std::string_view path, const std::vector<JsonObject>& objects,
                    std::int64_t line, const std::optional<Segment>& segment) {
  if (path.empty() || path.find('\0') != std::string_view::npos)
    throw BadJsonRow(R"(no file is named; give the file under the key "path")");
  std::vector<std::string> cells(keys_.size());
  for (auto object = objects.rbegin(); object != objects.rend() && !keys_.empty(); ++object) {
    for (const auto& [title, value] : *object) {
      const auto key = std::ranges::find(keys_, column_key(title));
      if (key != keys_.end() && !value.is_null()) cells[key - keys_.begin()] = json_cell(value);
    }
  }
  manifest_.files.add(path, FileTable::unseen, cells, segment ? segment->mark() : "");
  // Numbers count as such in quotes too, as in a table.
  for (std::size_t i = 0; i < cells.size(); ++i) {
    std::string_view cell = cells[i];
    if (cell.starts_with('"')) cell = cell.substr(1, cell.size() - 2);
    kinds_[i].add(cell, parse_cell_number(cell).is_number(), line);
  }
}

Manifest JsonTable::take() {
  for (std::size_t i = 0; i < kinds_.size(); ++i) {
    const bool numbers = kinds_[i].has_numbers() && !kinds_[i].has_text();
    manifest_.files.columns.push_back(numbers ? FileTable::Column::json_number
                                              : FileTable::Column::json);
    kinds_[i].warn_of_odd_cell(*request_, i, manifest_);
  }
  return std::move(manifest_);
}

}  // namespace flowrun
