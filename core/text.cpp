#include "core/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>

namespace flowrun {
namespace {

/// The length of the valid UTF-8 character that starts the text, or 0 if it is invalid, a control
/// character, or one that reorders the text around it.
std::size_t plain_character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length = 2 + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  if (text.size() < length) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xc0U) != 0x80) return 0;
    code = code << 6U | (next & 0x3fU);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool invalid = overlong || (code >= 0xd800 && code < 0xe000) || code > 0x10ffff;
  const bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code < 0xa0 || invalid || reorders ? 0 : length;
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

void append_utf8(std::string& text, char32_t code) {
  const unsigned trailing =
      (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  const unsigned lead = trailing == 0 ? 0 : 0xff80U >> trailing;
  text += static_cast<char>(lead | code >> (6 * trailing));
  for (unsigned left = trailing; left > 0; --left) {
    text += static_cast<char>(0x80U | (code >> (6 * (left - 1)) & 0x3fU));
  }
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  constexpr char32_t replacement = 0xfffd;
  const auto unit = [&](std::size_t at) -> char32_t {
    if (at + 1 >= bytes.size()) return replacement;
    const unsigned first = static_cast<unsigned char>(bytes[at]);
    const unsigned second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8U | second : second << 8U | first;
  };
  std::string text;
  text.reserve(bytes.size() / 2);
  for (std::size_t at = 0; at < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xfc00U) == 0xd800 && (unit(at + 2) & 0xfc00U) == 0xdc00) {
      at += 2;
      code = 0x10000 + ((code & 0x3ffU) << 10U | (unit(at) & 0x3ffU));
    } else if ((code & 0xf800U) == 0xd800) {
      code = replacement;
    }
    append_utf8(text, code);
  }
  return text;
}

/// Unmarked UTF-16 shows in the zero halves of its ASCII characters, all on the same side.
bool has_zero_halves(std::string_view bytes, std::size_t side) {
  const std::size_t units = std::min<std::size_t>(bytes.size() / 2, 256);
  std::size_t zeros = 0;
  for (std::size_t i = 0; i < units; ++i) {
    zeros += bytes[2 * i + side] == 0 && bytes[2 * i + 1 - side] != 0 ? 1 : 0;
  }
  return zeros > units / 4;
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

std::string decode_text(std::string bytes) {
  const std::string_view view = bytes;
  if (view.starts_with("\xff\xfe")) return from_utf16(view.substr(2), false);
  if (view.starts_with("\xfe\xff")) return from_utf16(view.substr(2), true);
  if (has_zero_halves(view, 1)) return from_utf16(view, false);
  if (has_zero_halves(view, 0)) return from_utf16(view, true);
  if (view.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);
  return bytes;
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 120;
  return fmt::format("'{}{}'", text.substr(0, longest), text.size() > longest ? "..." : "");
}

std::size_t count_characters(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, starts_character));
}

bool is_identifier(std::string_view text) {
  const auto digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto allowed = [&](char c) {
    return digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  return !text.empty() && !digit(text[0]) && std::ranges::all_of(text, allowed);
}

}  // namespace flowrun
