#pragma once

#include <map>

#include "nodes/corpus/manifest/json_rows.h"

namespace flowrun {

/// Reads Lhotse's recordings, cuts and supervisions.
class LhotseReader {
 public:
  LhotseReader(const ManifestRequest& request, JsonTable& table)
      : request_(&request), table_(&table) {}

  /// False if the row is none of these. Throws BadJsonRow.
  bool add(JsonObject row, std::int64_t line);

  /// One file of a recording.
  struct Source {
    std::string path;
    std::vector<std::int64_t> channels;
  };

 private:
  /// From the manifest beside this one that has "recordings" for "supervisions" in its name.
  const std::vector<Source>& sources_of_recording(std::string_view id);

  const ManifestRequest* request_;
  JsonTable* table_;
  std::map<std::string, std::vector<Source>, std::less<>> recordings_;
};

}  // namespace flowrun
