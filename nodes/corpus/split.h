#pragma once

#include <cstdint>
#include <set>
#include <string_view>
#include <vector>

#include "nodes/io/file_table.h"

namespace flowrun {

/// How to choose the files that are held out.
struct SplitRule {
  static constexpr std::int64_t max_held_out = 500;

  double share = 0;
  bool by_name = false;  ///< By the whole relative name, and not by the recording.
  /// The keys that the run has held out so far. It then holds out no others.
  std::set<std::uint64_t> held_before = {};
  /// The data index of the training behind the run's weights, whose files it does not hold out.
  std::string_view trained_on = {};

  bool operator==(const SplitRule&) const = default;
};

struct SplitRows {
  std::vector<std::uint32_t> train;
  std::vector<std::uint32_t> valid;
  std::vector<std::uint64_t> held_keys = {};
};

/// Holds out the recordings whose keys are lowest, so adding files changes few of them. A single
/// recording is only trained on or, `by_name`, on both sides.
SplitRows split_rows(const FileTable& files, const std::vector<std::uint32_t>& rows,
                     const SplitRule& rule);

}  // namespace flowrun
