#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// Tells from the ranks' heartbeats that a job must end, and which rank is the cause.
namespace flowrun {

struct Heartbeat {
  std::int64_t count = 0;
  std::int64_t moves = 0;  ///< Of its step's thread, from place to place.
  std::int64_t calls = 0;  ///< Exchanges that it has entered.
  bool waiting = false;    ///< For other ranks.
  std::string place;
  std::string machine;
  std::string broken_link;  ///< The error of an exchange that failed.
};

/// A rank's latest heartbeat, and for how many seconds things have been so.
struct Sighting {
  int rank = 0;
  Heartbeat beat;
  double silent = 0;
  double still = 0;
  double broken = 0;
};

/// Why a job ends.
struct Verdict {
  static constexpr int nobody = -1;

  std::string message;
  int status = 1;
  int culprit = nobody;
  int speaker = 0;  ///< The rank that prints it; `nobody` if it has been printed.
};

/// "rank 1 (on gpu03) <what>. It was last seen in ..."
Verdict verdict_on(int rank, const Heartbeat& beat, const std::string& what);

/// Stalls are looked for only when `sees_all` ranks.
std::optional<Verdict> judge(const std::vector<Sighting>& ranks, double timeout, bool sees_all);

}  // namespace flowrun
