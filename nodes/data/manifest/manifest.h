#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "nodes/data/file_table.h"

// Reads lists of files: plain, CSV or TSV, and JSON lines. Touches no file and needs no LibTorch.
namespace flowrun {

struct ManifestRequest {
  std::string name;  ///< For messages. Only a .csv or .tsv is expected to have columns.
  std::vector<std::string> fields = {};      ///< The columns to keep.
  std::vector<std::string> extensions = {};  ///< Tell file names from other cells.
};

/// Gives the next bytes, valid until the next call, and none at the end.
using ByteSource = std::function<std::string_view()>;

/// The paths as they are written, in order. Throws InputError, naming the line.
FileTable parse_manifest(const ByteSource& bytes, const ManifestRequest& request);
FileTable parse_manifest(std::string_view bytes, const ManifestRequest& request);

}  // namespace flowrun
