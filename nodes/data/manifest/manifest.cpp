#include "nodes/data/manifest/manifest.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/diagnostic.h"
#include "core/text.h"
#include "nodes/data/manifest/lines.h"
#include "nodes/data/names.h"

namespace flowrun {

ManifestLines::ManifestLines(ByteSource bytes, std::string name)
    : bytes_(std::move(bytes)), name_(std::move(name)) {
  constexpr std::size_t enough_to_tell = 256;
  constexpr std::size_t max_utf16_size = std::size_t{1} << 30U;
  const auto read_up_to = [&](std::size_t size) {
    for (std::string_view more; start_.size() < size && !(more = bytes_()).empty();) start_ += more;
  };
  read_up_to(enough_to_tell);
  if (start_.starts_with("\xFF\xFE") || start_.starts_with("\xFE\xFF") || start_.find('\0') < 2) {
    read_up_to(max_utf16_size);
    if (start_.size() >= max_utf16_size) fail(1, "the limit for UTF-16 is 1 GiB; save it as UTF-8");
  }
  start_ = decode_text(std::move(start_));
  rest_ = start_;
}

bool ManifestLines::read_line() {
  const std::int64_t number = taken_ + std::ssize(ahead_) + 1;
  std::string line;
  bool ended = false;
  while (!ended && (!rest_.empty() || !(rest_ = bytes_()).empty())) {
    if (std::exchange(after_carriage_return_, false) && rest_.starts_with('\n')) {
      rest_.remove_prefix(1);
      continue;
    }
    const auto* const end = std::ranges::find_if(
        rest_, [](char byte) { return byte == '\n' || byte == '\r' || byte == '\0'; });
    line.append(rest_.begin(), end);
    if (line.size() > max_line_size) fail(number, "the line is longer than the limit of 1 MiB");
    ended = end != rest_.end();
    if (ended && *end == '\0') fail(number, "this is not text; save the manifest as CSV in UTF-8");
    after_carriage_return_ = ended && *end == '\r';
    rest_ = {ended ? end + 1 : end, rest_.end()};
  }
  if (!ended && line.empty()) return false;
  // Files that were joined keep their byte-order marks.
  if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
  ahead_.push_back(std::move(line));
  return true;
}

const std::string* ManifestLines::peek(std::size_t ahead) {
  while (ahead_.size() <= ahead) {
    if (!read_line()) return nullptr;
  }
  return &ahead_[ahead];
}

bool ManifestLines::take(std::string& line) {
  if (peek() == nullptr) return false;
  line = std::move(ahead_.front());
  ahead_.pop_front();
  ++taken_;
  return true;
}

void ManifestLines::fail(std::int64_t line, const std::string& message) const {
  throw InputError(fmt::format("{}, line {}: {}", printable(name_), line, message));
}

std::string column_key(std::string_view title) {
  std::string key = lower_case(trim_spaces(title));
  std::ranges::replace_if(key, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return key;
}

bool marks_missing_number(std::string_view cell) {
  constexpr std::array<std::string_view, 7> marks = {"", "-", "na", "n/a", "#n/a", "nan", "null"};
  return std::ranges::find(marks, lower_case(cell)) != marks.end() ||
         (cell.starts_with('#') && cell.ends_with('!'));
}

int path_key_rank(std::string_view key) {
  constexpr std::array<std::string_view, 13> usual = {
      "file",  "filename",   "file_name",   "filepath",       "file_path",
      "audio", "audio_file", "audio_path",  "audio_filename", "audio_filepath",
      "wav",   "wav_path",   "wav_filename"};
  if (key == "path") return 2;
  return std::ranges::find(usual, key) == usual.end() ? 0 : 1;
}

FileTable parse_manifest(const ByteSource& bytes, const ManifestRequest& request) {
  ManifestLines lines(bytes, request.name);
  std::string blank;
  while (lines.peek() != nullptr && trim_spaces(*lines.peek()).empty()) lines.take(blank);
  if (lines.peek() == nullptr) return {};

  const std::string_view first = trim_spaces(*lines.peek());
  const std::string_view second = trim_spaces(first.substr(1));
  const bool opens_json = second.empty() || second.starts_with('"') || second.starts_with('{');
  const bool is_json = (first.starts_with('{') || first.starts_with('[')) && opens_json;
  return is_json || has_extension(request.name, {"jsonl", "jsonl.gz"})
             ? parse_json_lines(lines, request)
             : parse_table_lines(lines, request);
}

FileTable parse_manifest(std::string_view bytes, const ManifestRequest& request) {
  return parse_manifest([&] { return std::exchange(bytes, {}); }, request);
}

}  // namespace flowrun
