#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "nodes/io/file_table.h"

namespace flowrun {

/// What the file system says of a listed file.
struct FileStatus {
  static constexpr std::int64_t missing = -1;

  std::int64_t size = missing;
  std::int64_t time = 0;    ///< Of the last change, in nanoseconds.
  std::uint64_t inode = 0;  ///< Equal for all names of one file; 0 if it is missing.
};

FileStatus status_of_file(const std::string& path);

/// One for each row, looked up on many threads.
std::vector<FileStatus> statuses_of(const std::string& root, const FileTable& files);

}  // namespace flowrun
