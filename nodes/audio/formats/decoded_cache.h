#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "nodes/audio/formats/decoder.h"

namespace flowrun {

/// Keeps whole decoded files in memory, the first that come, until its room is used up. Which
/// files those are depends on timing, so it takes only files whose crops it cannot change.
class DecodedCache {
 public:
  explicit DecodedCache(std::int64_t bytes) : room_(bytes) {}

  /// As `open_audio`, from any thread.
  std::unique_ptr<Decoder> open(const std::string& path);

 private:
  struct Recording;
  class Reader;

  /// Takes the room for a file, unless there is too little or the file has had its turn.
  bool reserve(const std::string& path, std::int64_t bytes);

  std::mutex mutex_;
  std::int64_t room_;
  std::map<std::string, std::shared_ptr<const Recording>> recordings_;  // Null until decoded.
};

}  // namespace flowrun
