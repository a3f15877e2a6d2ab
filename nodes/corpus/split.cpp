#include "nodes/corpus/split.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "nodes/io/recording.h"

namespace flowrun {
namespace {

using Keys = std::vector<std::uint64_t>;

Keys distinct_keys(Keys keys) {
  std::ranges::sort(keys);
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());  // NOLINT(modernize-use-ranges)
  return keys;
}

struct KeyedRows {
  int depth = 0;  ///< 0 for the name as it is.
  Keys by_row = {};
  Keys distinct = {};

  KeyedRows(const FileTable& files, const std::vector<std::uint32_t>& rows, int parts)
      : depth(parts) {
    by_row.reserve(rows.size());
    for (const std::uint32_t row : rows) by_row.push_back(key_of(files.name(row)));
    distinct = distinct_keys(by_row);
  }

  [[nodiscard]] std::uint64_t key_of(std::string_view name) const {
    return depth == 0 ? XXH3_64bits(name.data(), name.size()) : recording_key(name, depth);
  }
};

/// With as few folders as tell most recordings apart, so that it does not matter where the
/// collection starts.
KeyedRows key_by_recording(const FileTable& files, const std::vector<std::uint32_t>& rows) {
  KeyedRows keyed(files, rows, 1);
  if (2 * keyed.distinct.size() > rows.size()) return keyed;
  const std::size_t recordings = KeyedRows(files, rows, whole_name).distinct.size();
  while (2 * keyed.distinct.size() <= recordings && recordings > 0)
    keyed = KeyedRows(files, rows, keyed.depth + 1);
  return keyed;
}

/// Those that no earlier training has seen, as far as that is known and leaves any.
Keys unseen_keys(const KeyedRows& keyed, const SplitRule& rule) {
  Keys unseen;
  if (!rule.held_before.empty()) {
    std::ranges::set_intersection(keyed.distinct, rule.held_before, std::back_inserter(unseen));
  } else if (!rule.trained_on.empty()) {
    Keys seen;
    for (std::string_view rest = rule.trained_on; !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      seen.push_back(keyed.key_of(line.substr(0, line.find('\t'))));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    }
    std::ranges::set_difference(keyed.distinct, distinct_keys(seen), std::back_inserter(unseen));
  }
  return unseen.empty() ? keyed.distinct : unseen;
}

}  // namespace

SplitRows split_rows(const FileTable& files, const std::vector<std::uint32_t>& rows,
                     const SplitRule& rule) {
  const KeyedRows keyed = rule.by_name ? KeyedRows(files, rows, 0) : key_by_recording(files, rows);
  const std::int64_t keys = std::ssize(keyed.distinct);
  if (keys < 2) return {rows, rule.by_name ? rows : std::vector<std::uint32_t>()};

  const auto count =
      std::clamp<std::int64_t>(std::llround(rule.share * static_cast<double>(keys)),
                               keys >= 8 ? 2 : 1, std::min(keys - 1, SplitRule::max_held_out));
  SplitRows split{.held_keys = rule.by_name ? keyed.distinct : unseen_keys(keyed, rule)};
  split.held_keys.resize(std::min(count, std::ssize(split.held_keys)));
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const bool is_held = std::ranges::binary_search(split.held_keys, keyed.by_row[i]);
    (is_held ? split.valid : split.train).push_back(rows[i]);
  }
  return split;
}

}  // namespace flowrun
