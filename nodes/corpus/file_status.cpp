#include "nodes/corpus/file_status.h"

#include <sys/stat.h>
#include <tbb/blocked_range.h>
#include <tbb/parallel_for.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>

#include "nodes/io/builtin.h"
#include "nodes/io/shards.h"

namespace flowrun {
namespace {

/// `size` is what the listing knows of a file that the system does not.
FileStatus status_of_row(const std::string& path, std::int64_t size) {
  const bool is_builtin = path.starts_with(builtin_prefix);
  if (!is_builtin && !is_shard_member(path)) return status_of_file(path);

  const std::string shard = is_builtin ? "" : shard_of(path);
  FileStatus status = is_builtin ? FileStatus{.size = 0} : status_of_file(shard);
  if (status.size == FileStatus::missing) return status;
  status.size = std::max<std::int64_t>(size, 0);
  status.inode =
      XXH3_64bits_withSeed(&path[shard.size()], path.size() - shard.size(), status.inode);
  return status;
}

}  // namespace

FileStatus status_of_file(const std::string& path) {
  struct stat status = {};
  if (::stat(path.c_str(), &status) != 0)
    return {.size = errno == ENOENT || errno == ENOTDIR ? FileStatus::missing : 0};
  return {status.st_size, (status.st_mtim.tv_sec * 1'000'000'000) + status.st_mtim.tv_nsec,
          XXH3_64bits_withSeed(&status.st_ino, sizeof status.st_ino, status.st_dev)};
}

std::vector<FileStatus> statuses_of(const std::string& root, const FileTable& files) {
  std::vector<FileStatus> statuses(files.size());
  tbb::parallel_for(tbb::blocked_range<std::int64_t>(0, files.size()), [&](const auto& rows) {
    std::string path;
    for (std::int64_t row = rows.begin(); row < rows.end(); ++row)
      statuses[row] = status_of_row(path.assign(root).append(files.name(row)), files.bytes(row));
  });
  return statuses;
}

}  // namespace flowrun
