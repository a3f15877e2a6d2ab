#include "core/terminal.h"

#include <fmt/ranges.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <iostream>

#include "core/text.h"

namespace flowrun {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;

/// Where to end the first part of a line that is too wide; `nowhere` if it is one word.
std::size_t break_in(std::string_view line, std::size_t width) {
  constexpr std::size_t most_bytes_a_column = 4;
  const std::size_t start = line.find_first_not_of(' ');
  const std::size_t end = cut_to_width(line.substr(0, most_bytes_a_column * width), width).size();
  for (const std::string_view gap : {"  ", " "}) {
    if (const std::size_t at = line.rfind(gap, end); at != nowhere && at > start) return at;
  }
  return line.find(' ', start);
}

std::string table_block(const TextRows& rows, const std::vector<std::size_t>& columns,
                        const std::vector<std::size_t>& widths) {
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (const std::size_t column : columns) {
      const std::string cell = printable(row.at(column));
      text += "  " + cell + std::string(widths[column] - display_width(cell), ' ');
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace

std::optional<std::size_t> terminal_width(Channel channel) {
  constexpr std::size_t usual = 80;
  winsize size{};
  if (::ioctl(static_cast<int>(channel), TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : usual;
}

std::string wrapped(std::string_view line, std::size_t width, std::size_t indent) {
  std::string text;
  for (std::size_t room = width; display_width(line) > room;
       room = width - std::min(indent, width)) {
    const std::size_t end = break_in(line, room);
    const std::size_t next = line.find_first_not_of(' ', end);
    if (next == nowhere) break;
    text.append(line.substr(0, line.find_last_not_of(' ', end) + 1)).append("\n");
    text.append(indent, ' ');
    line.remove_prefix(next);
  }
  return text.append(line);
}

std::string fitted(std::string_view text, Channel channel) {
  const std::optional<std::size_t> width = terminal_width(channel);
  std::vector<std::string> lines = split_at(text, "\n");
  for (std::string& line : lines) {
    const std::size_t indent = line.find_first_not_of(' ');
    if (width && indent != nowhere) line = wrapped(line, *width, indent + 2);
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

void print_diagnostics(const Diagnostics& diagnostics) {
  for (const Diagnostic& diagnostic : diagnostics)
    std::cerr << fitted(diagnostic.str(), Channel::errors) << '\n';
}

std::string as_table(const TextRows& rows, std::optional<std::size_t> width) {
  constexpr std::size_t gap = 2;
  std::vector<std::size_t> widths(rows.at(0).size());
  for (const std::vector<std::string>& row : rows) {
    for (std::size_t column = 0; column < widths.size(); ++column)
      widths[column] = std::max(widths[column], display_width(printable(row.at(column))));
  }
  std::string text;
  std::vector<std::size_t> columns = {0};
  std::size_t used = gap + widths.at(0);
  for (std::size_t column = 1; column < widths.size(); ++column) {
    if (width && columns.size() > 1 && used + gap + widths[column] > *width) {
      text += table_block(rows, columns, widths) + '\n';
      columns.resize(1);
      used = gap + widths[0];
    }
    columns.push_back(column);
    used += gap + widths[column];
  }
  return text + table_block(rows, columns, widths);
}

}  // namespace flowrun
