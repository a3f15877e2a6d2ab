#include "nodes/corpus/manifest/lines.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "core/encoding.h"
#include "core/text.h"
#include "nodes/io/names.h"

namespace flowrun {

ManifestLines::ManifestLines(ByteSource bytes, std::string name, const std::string& encoding)
    : bytes_(std::move(bytes)), name_(std::move(name)) {
  read_start(256);
  if (encoding_of(start_, encoding) != "UTF-8") decode_whole(encoding);
  rest_ = start_;
}

ManifestLines::ManifestLines(const ManifestRequest& request, const std::string& name)
    : ManifestLines(request.open_beside(name),
                    std::filesystem::path(request.name).replace_filename(name), request.encoding) {}

void ManifestLines::read_start(std::size_t size) {
  for (std::string_view more; start_.size() < size && !(more = bytes_()).empty();) start_ += more;
}

void ManifestLines::decode_whole(const std::string& encoding) {
  constexpr std::size_t max_size = std::size_t{1} << 30U;
  read_start(max_size);
  if (start_.size() >= max_size) fail(1, "past 1 GiB, a manifest must consist of lines in UTF-8");
  try {
    start_ = decode_text(start_, encoding);
  } catch (const NotText& error) {
    fail_to_decode(error.line, encoding_of(start_, encoding));
  }
}

std::string ManifestLines::take_whole() {
  decode_whole({});
  rest_ = {};
  return std::move(start_);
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
    const auto* const end =
        std::ranges::find_if(rest_, [](char byte) { return byte == '\n' || byte == '\r'; });
    line.append(rest_.begin(), end);
    if (line.size() > max_line_size) fail(number, "the line is longer than the limit of 1 MiB");
    ended = end != rest_.end();
    after_carriage_return_ = ended && *end == '\r';
    rest_ = {ended ? end + 1 : end, rest_.end()};
  }
  if (!ended && line.empty()) return false;
  if (!is_utf8(line)) fail_to_decode(number, "UTF-8");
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

bool ManifestLines::take_filled(std::string& line) { return !first_filled().empty() && take(line); }

std::string_view ManifestLines::first_filled() {
  std::string blank;
  while (peek() != nullptr && trim_spaces(*peek()).empty()) take(blank);
  return peek() == nullptr ? std::string_view() : trim_spaces(*peek());
}

std::string ManifestLines::place(std::int64_t line) const {
  return fmt::format("{}, line {}", printable(name_), line);
}

void ManifestLines::fail(std::int64_t line, const std::string& message) const {
  throw InputError(fmt::format("{}: {}", place(line), message));
}

void ManifestLines::fail_to_decode(std::int64_t line, const std::string& encoding) const {
  fail(line, fmt::format("this is not text in {}; save the manifest in UTF-8, or name its own "
                         "encoding with the option `encoding`, such as cp1252, cp932 or utf-16le",
                         printable(encoding)));
}

}  // namespace flowrun
