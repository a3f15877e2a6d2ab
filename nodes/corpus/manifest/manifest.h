#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/diagnostic.h"
#include "nodes/io/file_table.h"

// Reads the lists of files that corpora come with. Touches no file and needs no LibTorch.
namespace flowrun {

/// Gives the next bytes, valid until the next call, and none at the end.
using ByteSource = std::function<std::string_view()>;

struct ManifestRequest {
  std::string name;  ///< For messages. Only a .csv or .tsv is expected to have columns.
  std::vector<std::string> fields = {};      ///< The columns to keep.
  std::vector<std::string> extensions = {};  ///< Tell file names from other cells.
  std::string encoding = {};
  bool segments = true;  ///< A row that gives a part of a recording stands for that part.
  /// Whether there is something at this path, from the manifest's folder.
  std::function<bool(const std::string&)> has_beside = [](const std::string&) { return false; };
  /// Opens a file that is there.
  std::function<ByteSource(const std::string&)> open_beside = {};
};

struct Manifest {
  FileTable files;         ///< The paths as they are written, in order.
  std::string start = {};  ///< Where its format has them start, from the manifest's folder.
  std::vector<std::string> warnings = {};
};

/// A table that does not say which of its columns holds the files.
class NoFileColumn : public InputError {
 public:
  using InputError::InputError;
};

/// Throws InputError, naming the line.
Manifest parse_manifest(const ByteSource& bytes, const ManifestRequest& request);
Manifest parse_manifest(std::string_view bytes, const ManifestRequest& request);

}  // namespace flowrun
