#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "nodes/corpus/listing.h"

namespace flowrun {

/// The metadata.csv or metadata.jsonl in which a Hugging Face folder has its files' fields. Each is
/// read when it is first needed, from any thread.
class FolderTables {
 public:
  /// One value for each of `request.fields`, from the nearest table above the file and within the
  /// listing; empty if none lists it. Throws InputError.
  std::vector<Literal> fields_of(const Listing& listing, std::int64_t row,
                                 const ListingRequest& request);

 private:
  /// Null if the folder has none.
  std::shared_ptr<const Listing> table_in(const std::string& folder, ListingRequest request);

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Listing>> by_folder_;
};

}  // namespace flowrun
