#pragma once

#include <map>
#include <string>
#include <vector>

#include "nodes/corpus/listing.h"
#include "runtime/value.h"

namespace flowrun {

/// All that manifests and sidecars say under some fields about each file: in every row, under every
/// field, and under every name of the file. A field of `files` is only the first of these.
class ListedBoxes {
 public:
  /// Values, each with the field that has it.
  using Found = std::vector<std::pair<std::string, Value>>;

  /// The requests' `fields` are those to read, and the same in all. Throws InputError.
  explicit ListedBoxes(const std::vector<ListingRequest>& requests);

  /// Empty if nothing is said, which an empty cell does too. Throws BadItem or IoError.
  [[nodiscard]] Found of(const std::string& path) const;

 private:
  struct Row {
    const Listing* listing;
    std::int64_t row;
  };

  std::vector<std::string> fields_;
  std::string encoding_;
  std::vector<std::shared_ptr<const Listing>> listings_;
  std::multimap<std::string, Row> rows_;  ///< By `real_path`.
};

}  // namespace flowrun
