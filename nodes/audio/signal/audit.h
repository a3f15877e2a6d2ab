#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/value.h"

namespace flowrun {

struct AudioFacts {
  double seconds = 0;
  std::int64_t rate = 0;
  std::int64_t channels = 0;
  bool clipped = false;  ///< Three samples in a row are at full scale.
  bool silent = false;   ///< No sample reaches the threshold.
};

/// Of one item, without its padding.
AudioFacts measure_audio(const Value& audio, double silent_below_db);

/// A summary of a collection, in memory that does not grow with it.
class Audit {
 public:
  void add(const std::string& path, const AudioFacts& facts);

  [[nodiscard]] std::int64_t files() const { return files_; }
  [[nodiscard]] double hours() const { return seconds_ / 3600; }
  [[nodiscard]] std::int64_t clipped() const { return clipped_.count; }
  [[nodiscard]] std::int64_t silent() const { return silent_.count; }
  [[nodiscard]] std::vector<std::string> report(std::int64_t skipped) const;

 private:
  struct Finding {
    std::int64_t count = 0;
    std::vector<std::string> first_paths;

    void add(const std::string& path);
    [[nodiscard]] std::string str() const;
  };

  std::int64_t files_ = 0;
  double seconds_ = 0;
  std::map<std::int64_t, std::int64_t> rates_;
  std::map<std::int64_t, std::int64_t> channels_;
  Finding clipped_;
  Finding silent_;
};

}  // namespace flowrun
