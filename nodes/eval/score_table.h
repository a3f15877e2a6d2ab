#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/describe/phrases.h"
#include "runtime/ports.h"

namespace flowrun {

/// Rows of texts and numbers, and their means for each value of one column.
class ScoreTable {
 public:
  /// Without `by`, all rows are one group.
  ScoreTable(std::vector<std::string> columns, std::string by, int digits = 6);

  /// `cells` has one value for each column. `totals` replace the means of their columns.
  void add(const std::vector<Value>& cells, const std::vector<NamedValue>& totals);

  [[nodiscard]] const std::string& csv() const { return csv_; }
  /// Headings, then a row for each group, in the order they were met.
  [[nodiscard]] TextRows summary() const;

 private:
  struct Mean {
    double sum = 0;
    double count = 0;
  };
  struct Group {
    std::string name;
    std::int64_t rows = 0;
    std::map<std::string, Mean> means = {};
  };

  std::vector<std::string> columns_;
  std::string by_;
  int digits_;  ///< Of the numbers in the rows.
  std::string csv_;
  std::vector<Group> groups_;
};

/// Rows whose cells are numbers, or texts that `csv_cell` has made safe.
std::string as_csv(const TextRows& rows);

}  // namespace flowrun
