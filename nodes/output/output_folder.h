#pragma once

#include <cstddef>
#include <filesystem>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/graph.h"
#include "runtime/node.h"
#include "runtime/result_writer.h"

namespace flowrun {

/// A folder of files with one extension that are named after a flow's items. It writes through
/// the run's ResultWriter, and never lets two names share a file. Any thread may write.
class OutputFolder {
 public:
  /// Throws InputError if the node could overwrite an input, or a file that is not its own.
  OutputFolder(std::filesystem::path folder, std::string extension, const NodeSetup& setup);

  [[nodiscard]] const std::filesystem::path& path() const { return folder_; }

  /// The file "a/b<suffix>.<extension>" for the name "a/b.mp3". Throws InputError for a name that
  /// leads out of the folder, or to the file of another name.
  std::filesystem::path file_for(const std::string& name, std::string_view suffix);
  /// Writes that file, atomically.
  void write(const std::string& name, std::string_view suffix, std::string_view bytes);

 private:
  void refuse_inputs(const GraphNode& source,
                     const std::set<std::pair<dev_t, ino_t>>& at_risk) const;
  void refuse_foreign(const NodeSetup& setup, const std::vector<std::string>& existing) const;

  const ResultWriter* results_;
  std::filesystem::path folder_;
  std::string extension_;
  std::mutex mutex_;
  std::unordered_map<std::size_t, std::size_t> owners_;  // From a file's hash to its name's.
};

}  // namespace flowrun
