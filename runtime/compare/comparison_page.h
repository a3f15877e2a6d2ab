#pragma once

#include <string>
#include <vector>

#include "core/terminal.h"
#include "runtime/compare/run_record.h"

namespace flowrun {

/// The text of compare.html. After its headings, `table` has a row for each run.
std::string comparison_page(const std::vector<RunRecord>& runs, TextRows table);

}  // namespace flowrun
