#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "runtime/summary.h"

namespace flowrun {

/// Those that flowrun has written in a run folder, oldest first.
std::vector<std::filesystem::path> event_files_in(const std::filesystem::path& folder);

/// Hands all that they hold to `visit`, oldest first, and changes nothing.
void read_events(const std::filesystem::path& folder, const std::function<void(Summary)>& visit);

/// A run folder's TensorBoard files. Each start of the run adds one, because a TensorBoard that is
/// running would not notice an old file being cut and then added to.
class EventFiles {
 public:
  /// Drops what earlier starts wrote after `step`, which will be taken again, and a record that was
  /// cut short. Hands what stays to `visit`, oldest first. Then begins this start's file.
  void open(const std::filesystem::path& folder, std::int64_t step,
            const std::function<void(Summary)>& visit);

  /// These do nothing unless `open` and every write since have succeeded: a reader would never get
  /// past the torn record.
  void add(std::span<const Summary> summaries);
  void mark_start(std::int64_t step);

 private:
  void append(const std::string& event);

  std::filesystem::path file_;
  bool sound_ = false;
};

}  // namespace flowrun
