#include "runtime/csv.h"

#include <csv.h>

#include <memory>

namespace flowrun {
namespace {

constexpr std::string_view formula_starts = "=+-@\t\r";

}  // namespace

CsvRows parse_csv(std::string_view text, const CsvDialect& dialect) {
  using Rows = std::vector<std::vector<std::string>>;
  csv_parser parser{};
  csv_init(&parser, dialect.strict ? CSV_STRICT : 0);
  const std::unique_ptr<csv_parser, decltype(&csv_free)> owner(&parser, csv_free);
  csv_set_delim(&parser, dialect.delimiter);
  if (!dialect.trims) csv_set_space_func(&parser, [](unsigned char) { return 0; });
  CsvRows result{Rows(1)};
  result.bytes_read = csv_parse(
      &parser, text.data(), text.size(),
      [](void* cell, std::size_t size, void* rows) {
        static_cast<Rows*>(rows)->back().emplace_back(static_cast<const char*>(cell), size);
      },
      [](int /*line_end*/, void* rows) { static_cast<Rows*>(rows)->emplace_back(); }, &result.rows);
  result.rows.pop_back();
  return result;
}

std::string csv_cell(std::string_view text) {
  const bool formula = text.find_first_of(formula_starts) == 0;
  std::string plain = (formula ? "'" : "") + std::string(text);
  if (!formula && text.find_first_of(",;\"\n\r\t") == std::string_view::npos) return plain;
  std::string cell(csv_write(nullptr, 0, plain.data(), plain.size()), '\0');
  csv_write(cell.data(), cell.size(), plain.data(), plain.size());
  return cell;
}

std::vector<std::vector<std::string>> parse_own_csv(std::string_view text) {
  CsvRows parsed = parse_csv(text);
  for (std::vector<std::string>& row : parsed.rows) {
    for (std::string& cell : row) {
      if (cell.starts_with('\'') && cell.find_first_of(formula_starts) == 1) cell.erase(0, 1);
    }
  }
  return std::move(parsed.rows);
}

}  // namespace flowrun
