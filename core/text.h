#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace flowrun {

/// Users' text made safe for a terminal: control characters and invalid UTF-8 become escapes.
std::string printable(std::string_view text);

/// The same for a whole message, whose line ends stay.
std::string printable_lines(std::string_view text);

/// The parts between the separators, empty ones too.
std::vector<std::string> split_at(std::string_view text, std::string_view separator);

/// The candidate that `word` is most likely a misspelling of; empty when none is close.
std::string closest(std::string_view word, const std::vector<std::string>& candidates);

/// The `count` candidates that are most like `word`: first those that share a part of its name.
std::vector<std::string> nearest(std::string_view word, std::vector<std::string> candidates,
                                 std::size_t count);

/// `text` in single quotes for a message, cut short if it is long.
std::string in_quotes(std::string_view text);

/// Whether the byte is the first of a UTF-8 character.
constexpr bool starts_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80;
}

std::size_t count_characters(std::string_view text);

/// The columns that the text takes in a terminal.
std::size_t display_width(std::string_view text);
/// As many whole characters as fit.
std::string_view cut_to_width(std::string_view text, std::size_t width);

/// ASCII letters, digits and underscores, not starting with a digit.
bool is_identifier(std::string_view text);

}  // namespace flowrun
