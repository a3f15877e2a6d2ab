#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/node.h"
#include "runtime/store/checkpoint.h"

namespace flowrun {

/// Of the list alone, which it hashes without holding it.
DataFingerprint fingerprint_of(const Source& source);

/// A flow's data as it is at this start. In the run folder it is a line for each item: its name,
/// stamp, size, digest and time, between tabs.
class DataIndex {
 public:
  explicit DataIndex(const Source& source);

  [[nodiscard]] const DataFingerprint& fingerprint() const { return fingerprint_; }

  void write(const std::filesystem::path& file) const;

  /// Nothing if the data is what it was `before`. Otherwise, what was added, removed and changed
  /// since the file was written, naming the first few of each.
  [[nodiscard]] std::optional<std::vector<std::string>> changes_since(
      const DataFingerprint& before, const std::filesystem::path& file) const;

 private:
  void visit_text(const std::function<void(std::string_view)>& take) const;
  [[nodiscard]] bool is_written_in(std::string_view stored) const;

  const Source* source_;
  std::vector<Source::Content> contents_;
  DataFingerprint fingerprint_;
};

std::filesystem::path index_file(const std::filesystem::path& run, const std::string& flow);

}  // namespace flowrun
