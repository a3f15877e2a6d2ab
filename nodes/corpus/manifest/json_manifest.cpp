#include "nodes/corpus/manifest/json_rows.h"
#include "nodes/corpus/manifest/lhotse.h"
#include "nodes/corpus/manifest/readers.h"
#include "nodes/io/names.h"

namespace flowrun {
namespace {

/// Empty if no key names a file.
std::string_view path_in(JsonObject row) {
  std::string_view path;
  int best = 0;
  bool ambiguous = false;
  for (const auto& [title, value] : row) {
    const std::string key = column_key(title);
    const int rank = value.is_string() ? path_key_rank(key) : 0;
    if (path.empty() && value.is_string() && is_clean_key(key)) path = value.get_string().value();
    if (rank == 0 || rank < best) continue;
    ambiguous = rank == best && value.get_string().value() != path;
    best = rank;
    path = value.get_string().value();
  }
  if (ambiguous) throw BadJsonRow(R"(two keys name a file; give the file under the key "path")");
  return path;
}

/// Whether the text starts with this bracket as JSON would, and not as a file's name might.
bool opens_json(std::string_view text, char bracket) {
  constexpr std::string_view blank = " \t\r\n";
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  const std::size_t first = text.find_first_not_of(blank);
  if (first == std::string_view::npos || text[first] != bracket) return false;
  const std::size_t second = text.find_first_not_of(blank, first + 1);
  return second == std::string_view::npos || text[second] == '"' || text[second] == '{';
}

}  // namespace

std::optional<Manifest> read_json_manifest(ManifestLines& lines, const ManifestRequest& request) {
  const bool is_array = opens_json(lines.start(), '[');
  if (!is_array && !lines.first_filled().empty() && !opens_json(lines.first_filled(), '{') &&
      !has_extension(request.name, {"jsonl", "jsonl.gz"}))
    return std::nullopt;
  JsonTable table(request);
  LhotseReader lhotse(request, table);
  for_each_json_row(lines, is_array, [&](JsonObject row, std::int64_t line) {
    const std::string_view path = path_in(row);
    if (path.empty() && lhotse.add(row, line)) return;
    // A duration alone only describes the file, and is often rounded.
    table.add(path, {row}, line, request.segments ? segment_in(row, "offset") : std::nullopt);
  });
  return table.take();
}

}  // namespace flowrun
