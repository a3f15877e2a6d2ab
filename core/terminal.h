#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/diagnostic.h"

// Laying out text so that a terminal need not break it within a word or a number.
namespace flowrun {

using TextRows = std::vector<std::vector<std::string>>;

enum class Channel { out = 1, errors = 2 };

/// Nothing if the channel is no terminal.
std::optional<std::size_t> terminal_width(Channel channel = Channel::out);

/// The line, broken at spaces to fit `width`, with `indent` before each further part. It breaks at
/// two spaces if it can, which keeps a name with its value. A word is never broken.
std::string wrapped(std::string_view line, std::size_t width, std::size_t indent);

/// The text with its lines wrapped, if the channel is a terminal.
std::string fitted(std::string_view text, Channel channel = Channel::out);

/// On the channel for errors.
void print_diagnostics(const Diagnostics& diagnostics);

/// A table whose first row has the headings. Columns beyond `width` go on in a further block, which
/// repeats the first column.
std::string as_table(const TextRows& rows, std::optional<std::size_t> width = terminal_width());

}  // namespace flowrun
