#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace flowrun {

/// Users' text made safe for a terminal: control characters and invalid UTF-8 become escapes.
std::string printable(std::string_view text);

/// The candidate that `word` is most likely a misspelling of; empty when none is close.
std::string closest(std::string_view word, const std::vector<std::string>& candidates);

/// A text file's bytes as UTF-8 without a byte-order mark. Reads UTF-16 of either byte order, with
/// or without a mark. Other bytes, and line ends, stay as they are.
std::string decode_text(std::string bytes);

/// `text` in single quotes for a message, cut short if it is long.
std::string in_quotes(std::string_view text);

/// Whether the byte is the first of a UTF-8 character.
constexpr bool starts_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80;
}

std::size_t count_characters(std::string_view text);

/// ASCII letters, digits and underscores, not starting with a digit.
bool is_identifier(std::string_view text);

}  // namespace flowrun
