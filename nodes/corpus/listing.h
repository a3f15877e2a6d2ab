#pragma once

#include <compare>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "nodes/corpus/file_status.h"
#include "nodes/io/file_table.h"

namespace flowrun {

struct ListingRequest {
  std::string path;  ///< A folder, a file, a glob, a manifest or a built-in set.
  std::vector<std::string> extensions = {};  ///< What to take from a folder; all files if empty.
  std::vector<std::string> fields = {};      ///< What to keep of a manifest's columns.
  std::string encoding = {};                 ///< Of manifests and sidecars.
  std::string root = {};                     ///< Where a manifest's paths start.
  bool segments = true;  ///< A row that gives a part of a recording stands for that part.

  auto operator<=>(const ListingRequest&) const = default;
};

struct Listing {
  std::string root;  ///< A file's path is this, followed by its name.
  FileTable files;   ///< Sorted, and never empty. Has no columns unless it is from a manifest.
  std::vector<std::string> warnings = {};
  std::string base = {};  ///< Where a manifest's relative paths start.

  [[nodiscard]] std::string file(std::int64_t row) const {
    return root + std::string(files.name(row));
  }
  /// The file, with the mark of the row's segment if it has one.
  [[nodiscard]] std::string path(std::int64_t row) const {
    return file(row).append(files.segment(row));
  }
  /// By row, as they were at the first call.
  [[nodiscard]] const std::vector<FileStatus>& statuses() const;

  struct Statuses {
    std::once_flag looked_up;
    std::vector<FileStatus> by_row;
  };
  std::unique_ptr<Statuses> cache = std::make_unique<Statuses>();
};

/// Throws InputError when it finds no file. An equal request shares the result while that lives.
std::shared_ptr<const Listing> list_files(const ListingRequest& request);

}  // namespace flowrun
