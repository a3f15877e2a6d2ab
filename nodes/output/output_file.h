#pragma once

#include <optional>

#include "runtime/files.h"
#include "runtime/pipes.h"
#include "runtime/result_writer.h"

namespace flowrun {

/// A result on its way: a file that takes its place once it is whole, or the standard output.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path) : path_(path) {
    if (path != pipe_name) file_.emplace(path);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// It ignores offsets, and passes each write on at once.
  [[nodiscard]] bool is_pipe() const { return !file_; }

  void write_at(std::int64_t offset, std::string_view bytes) {
    if (file_) {
      file_->write_at(offset, bytes);
    } else {
      write_to_pipe(bytes);
    }
  }

  void commit(const ResultWriter& results) {
    if (file_) results.commit(*file_);
  }

 private:
  std::filesystem::path path_;
  std::optional<PartialFile> file_;
};

}  // namespace flowrun
