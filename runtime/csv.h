#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace flowrun {

struct CsvDialect {
  char delimiter = ',';
  bool strict = false;  ///< Stops at a quote that neither opens nor closes a cell.
  bool trims = false;   ///< Spaces around a cell are no part of it.
};

struct CsvRows {
  std::vector<std::vector<std::string>> rows;  ///< Only those that have their line end.
  std::size_t bytes_read = 0;
};

CsvRows parse_csv(std::string_view text, const CsvDialect& dialect = {});

/// One cell that any reader, a spreadsheet too, takes as this text and never as a formula.
std::string csv_cell(std::string_view text);
/// The rows of a file of such cells, as the texts that they stand for.
std::vector<std::vector<std::string>> parse_own_csv(std::string_view text);

}  // namespace flowrun
