#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/host/profile.h"
#include "runtime/store/metrics_file.h"

namespace flowrun {

class Console;
class Session;

/// "0:42", "3:07:12" or "2d 4h".
std::string format_duration(double seconds);

/// Two spaces, a name and its value, for each but the details.
std::string format_metrics(const Metrics& metrics);

/// Shows how a run is going: a bar on a terminal, a line now and then otherwise.
class Progress {
 public:
  Progress(Session& session, std::int64_t first_step, std::optional<std::int64_t> steps);

  /// After each step, with what that step logged.
  void update(std::int64_t step, const Metrics& metrics);

 private:
  [[nodiscard]] std::string position(std::int64_t step) const;
  [[nodiscard]] std::string pace(std::int64_t step) const;
  [[nodiscard]] std::string losses() const;

  Session* session_;
  std::int64_t first_step_;
  std::optional<std::int64_t> steps_;
  Instant began_;
  Instant last_shown_;
};

/// The same for the rounds of a loop, such as a sampler's.
class RoundProgress {
 public:
  RoundProgress(Console& console, std::string name, std::int64_t rounds);

  void update(std::int64_t done);

 private:
  Console* console_;
  std::string name_;
  std::int64_t rounds_;
  Instant began_;
  Instant last_shown_;
};

}  // namespace flowrun
