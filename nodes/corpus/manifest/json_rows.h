#pragma once

#include <simdjson.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "nodes/corpus/manifest/columns.h"
#include "nodes/corpus/manifest/lines.h"
#include "nodes/io/segment.h"

namespace flowrun {

using JsonObject = simdjson::dom::object;

/// What is wrong with one object; `for_each_json_row` adds where it is.
class BadJsonRow : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Visits the object on each line or, `as_array`, those of one array. The number is the line's,
/// or the place in the array.
void for_each_json_row(ManifestLines& lines, bool as_array,
                       const std::function<void(JsonObject, std::int64_t)>& visit);

/// From `start_key` and "duration", in seconds; nothing if the object has no start.
std::optional<Segment> segment_in(JsonObject object, std::string_view start_key);

/// Collects the rows of a JSON manifest.
class JsonTable {
 public:
  explicit JsonTable(const ManifestRequest& request);

  /// Takes each field from the first of the `objects` that has it.
  void add(std::string_view path, const std::vector<JsonObject>& objects, std::int64_t line,
           const std::optional<Segment>& segment);
  Manifest take();

 private:
  const ManifestRequest* request_;
  std::vector<std::string> keys_;
  std::vector<ColumnKind> kinds_;
  Manifest manifest_;
};

}  // namespace flowrun
