#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "nodes/corpus/manifest/lines.h"

namespace flowrun {

/// How a table or a plain list is laid out.
struct TableLayout {
  static constexpr char no_delimiter = '\0';

  char delimiter = no_delimiter;
  std::size_t lines_above = 0;      ///< Titles and the header.
  std::vector<std::string> header;  ///< As `column_key` gives them; empty if there is none.
  std::size_t path_column = 0;
};

/// Judges by the first lines, and takes none. Throws InputError where they leave it open.
TableLayout find_layout(ManifestLines& lines, const ManifestRequest& request);

/// Splits a row at every delimiter.
std::vector<std::string> split_unquoted(std::string_view row, char delimiter);

/// Splits a row into unquoted cells, which may still have spaces around them. Returns false if a
/// quote is left open; it then counts as an ordinary character.
bool split_cells(std::string_view row, char delimiter, std::vector<std::string>& cells);

/// "# note" and "#note", but not "#1.wav".
bool is_comment_line(std::string_view line);

}  // namespace flowrun
