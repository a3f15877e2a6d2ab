#pragma once

#include <memory>
#include <string>
#include <vector>

#include "nodes/data/file_table.h"

namespace flowrun {

struct ListingRequest {
  std::string path;  ///< A folder, a file, a glob, a manifest or a built-in set.
  std::vector<std::string> extensions = {};  ///< What to take from a folder; all files if empty.
  std::vector<std::string> fields = {};      ///< What to keep of a manifest's columns.
};

struct Listing {
  std::string root;  ///< A file's path is this, followed by its name.
  FileTable files;   ///< Sorted, and never empty. Has no columns unless it is from a manifest.
};

/// Throws InputError when it finds no file. An equal request shares the result while that lives.
std::shared_ptr<const Listing> list_files(const ListingRequest& request);

}  // namespace flowrun
