#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "nodes/output/output_file.h"
#include "nodes/output/output_folder.h"
#include "runtime/node.h"

namespace flowrun {

/// Where a node writes one file for each of its flow's files, or steps if it has none: into a
/// folder or, if there is only one, to the file or the pipe that the user names. All go through a
/// ResultWriter.
class OutputTarget {
 public:
  /// The options `path` and `format`. The first format is the default.
  static std::vector<OptionSpec> options(const std::vector<std::string>& formats);

  /// Throws InputError.
  explicit OutputTarget(const NodeSetup& setup);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] bool is_folder() const { return folder_ != nullptr; }
  /// Also the extension.
  [[nodiscard]] const std::string& format() const { return format_; }

  /// Also makes the file's folder.
  [[nodiscard]] std::filesystem::path file_for(const std::string& name) const;

  void write(const std::string& name, std::string_view bytes) const;
  void commit(OutputFile& file) const { file.commit(*results_); }

 private:
  const ResultWriter* results_;
  std::filesystem::path path_;
  std::string format_;
  std::shared_ptr<OutputFolder> folder_;  ///< Null if `path_` is the file itself.
};

/// The text on a wire, or the only text of a batch of one.
const std::string& only_text(const Value& value);

}  // namespace flowrun
