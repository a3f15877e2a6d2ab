#include "nodes/io/segment.h"

#include <fmt/format.h>

#include <charconv>
#include <filesystem>

namespace flowrun {
namespace {

template <class Number>
bool take_marked_number(std::string_view& text, std::string_view lead, Number& number) {
  if (!text.starts_with(lead)) return false;
  const char* const end = std::to_address(text.end());
  const auto [stop, error] =
      std::from_chars(std::to_address(text.begin()) + lead.size(), end, number);
  if (error == std::errc()) text = {stop, end};
  return error == std::errc();
}

}  // namespace

std::string Segment::mark() const {
  // Nanoseconds tell any two samples apart, and hide the rounding of start + duration.
  const auto rounded = [](double seconds) { return std::round(seconds * 1e9) / 1e9; };
  return fmt::format("#t={},{}{}", rounded(start), rounded(end),
                     channel ? fmt::format("&channel={}", *channel) : "");
}

std::optional<Segment> parse_segment_mark(std::string_view mark) {
  Segment segment;
  if (!take_marked_number(mark, "#t=", segment.start) ||
      !take_marked_number(mark, ",", segment.end))
    return std::nullopt;
  if (std::int64_t channel = 0; take_marked_number(mark, "&channel=", channel))
    segment.channel = channel;
  const bool is_sound = mark.empty() && segment.start >= 0 && segment.end >= segment.start &&
                        segment.channel.value_or(0) >= 0;
  return is_sound ? std::optional(segment) : std::nullopt;
}

SegmentPath split_segment_path(const std::string& path) {
  const std::size_t at = path.rfind('#');
  if (at == std::string::npos) return {path};
  const auto segment = parse_segment_mark(std::string_view(path).substr(at));
  if (std::error_code error; !segment || std::filesystem::exists(path, error)) return {path};
  return {path.substr(0, at), segment};
}

}  // namespace flowrun
