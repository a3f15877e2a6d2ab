#pragma once

#include <cstddef>
#include <filesystem>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "core/graph.h"

namespace flowrun {

/// A folder of files with one extension that are named after a flow's items. It never overwrites
/// an input of that flow, nor lets two names share a file. Any thread may write.
class OutputFolder {
 public:
  /// Throws InputError if some input of the flow could be overwritten.
  OutputFolder(std::filesystem::path folder, std::string extension, const GraphFlow& flow);

  [[nodiscard]] const std::filesystem::path& path() const { return folder_; }

  /// The file "a/b<suffix>.<extension>" for the name "a/b.mp3". Throws InputError for a name that
  /// leads out of the folder, or to the file of another name.
  std::filesystem::path file_for(const std::string& name, std::string_view suffix);
  /// Writes that file, atomically.
  void write(const std::string& name, std::string_view suffix, std::string_view bytes);

 private:
  void refuse_inputs(const GraphNode& source) const;

  std::filesystem::path folder_;
  std::string extension_;
  std::mutex mutex_;
  std::unordered_map<std::size_t, std::size_t> owners_;  // From a file's hash to its name's.
};

}  // namespace flowrun
