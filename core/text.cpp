#include "core/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <glib.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <tuple>

namespace flowrun {
namespace {

/// The length of the valid UTF-8 character that starts the text, or 0 if it is invalid, a control
/// character, or one that reorders the text around it.
std::size_t plain_character_length(std::string_view text) {
  // NOLINTNEXTLINE(*stringview-data-usage): it is given the size.
  const gunichar code = g_utf8_get_char_validated(text.data(), std::ssize(text));
  const bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  if (g_unichar_validate(code) == 0 || g_unichar_iscntrl(code) != 0 || reorders) return 0;
  return g_unichar_to_utf8(code, nullptr);
}

/// Insertions, deletions, replacements and swaps of neighbours, ignoring case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](std::size_t i, std::size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i])) ==
           std::tolower(static_cast<unsigned char>(b[j]));
  };
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> previous = row;
  std::vector<std::size_t> earlier = row;
  for (std::size_t i = 0; i < a.size(); ++i) {
    earlier.swap(previous);
    previous.swap(row);
    row[0] = i + 1;
    for (std::size_t j = 0; j < b.size(); ++j) {
      row[j + 1] = std::min({previous[j + 1] + 1, row[j] + 1, previous[j] + (same(i, j) ? 0 : 1)});
      if (i > 0 && j > 0 && same(i, j - 1) && same(i - 1, j)) {
        row[j + 1] = std::min(row[j + 1], earlier[j - 1] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = plain_character_length(text);
    result += length > 0 ? std::string(text.substr(0, length))
                         : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string closest(std::string_view word, const std::vector<std::string>& candidates) {
  constexpr std::size_t longest_word = 64;
  std::string best;
  if (word.size() > longest_word) return best;
  std::size_t best_distance = std::max<std::size_t>(1, word.size() / 3) + 1;
  for (const std::string& candidate : candidates) {
    if (candidate.size() > word.size() + best_distance) continue;
    if (const std::size_t distance = edit_distance(word, candidate); distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::vector<std::string> nearest(std::string_view word, std::vector<std::string> candidates,
                                 std::size_t count) {
  constexpr std::size_t longest_word = 64;
  word = word.substr(0, longest_word);
  std::vector<std::tuple<std::ptrdiff_t, std::size_t, std::string>> ranked;
  for (const std::string& candidate : candidates) {
    std::ptrdiff_t shared = 0;
    for (const std::string& part : split_at(word, "_"))
      shared += part.size() > 2 && candidate.find(part) != std::string::npos ? std::ssize(part) : 0;
    ranked.emplace_back(-shared, edit_distance(word, candidate), candidate);
  }
  std::ranges::sort(ranked);
  candidates.resize(std::min(count, candidates.size()));
  for (std::size_t place = 0; place < candidates.size(); ++place)
    candidates[place] = std::get<std::string>(ranked[place]);
  return candidates;
}

std::string printable_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (const std::string& line : split_at(text, "\n")) lines.push_back(printable(line));
  return fmt::format("{}", fmt::join(lines, "\n"));
}

// Clang 14 cannot compile libstdc++'s views.
std::vector<std::string> split_at(std::string_view text, std::string_view separator) {
  std::vector<std::string> parts;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  parts.emplace_back(text);
  return parts;
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 120;
  return fmt::format("'{}{}'", text.substr(0, longest), text.size() > longest ? "..." : "");
}

std::size_t count_characters(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, starts_character));
}

std::size_t display_width(std::string_view text) {
  std::size_t width = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!starts_character(text[at])) continue;
    const gunichar code = g_utf8_get_char_validated(&text[at], std::ssize(text.substr(at)));
    if (g_unichar_iszerowidth(code) == 0) width += g_unichar_iswide(code) != 0 ? 2 : 1;
  }
  return width;
}

std::string_view cut_to_width(std::string_view text, std::size_t width) {
  while (display_width(text) > width) {
    while (!starts_character(text.back())) text.remove_suffix(1);
    text.remove_suffix(1);
  }
  return text;
}

bool is_identifier(std::string_view text) {
  const auto digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto allowed = [&](char c) {
    return digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  return !text.empty() && !digit(text[0]) && std::ranges::all_of(text, allowed);
}

}  // namespace flowrun
