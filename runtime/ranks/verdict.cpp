#include "runtime/ranks/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

namespace flowrun {
namespace {

/// Once something is amiss, this much silence marks the cause.
constexpr double suspect_silence = 2;

std::string rank_name(int rank, const Heartbeat& beat) {
  return fmt::format("rank {}{}", rank, beat.machine.empty() ? "" : " (on " + beat.machine + ")");
}

/// The others wait for the rank that has entered the fewest exchanges.
std::optional<Verdict> blame_for_stall(const std::vector<Sighting>& ranks, double timeout) {
  const auto progress = [](const Sighting& seen) {
    return std::tuple(seen.beat.calls, seen.beat.waiting);
  };
  const Sighting& last = *std::ranges::min_element(ranks, {}, progress);
  const bool all_alike = progress(last) == progress(*std::ranges::max_element(ranks, {}, progress));
  // Listing a large collection may take all ranks long.
  if (all_alike && last.beat.moves == 0 && !last.beat.waiting) return std::nullopt;
  return Verdict{
      .message = fmt::format(
          "{} has stalled for {:g} s in {}{}. If that work needs longer, raise --rank-timeout",
          rank_name(last.rank, last.beat), timeout, last.beat.place,
          all_alike && ranks.size() > 1 ? ", and no other rank is ahead of it" : ""),
      .culprit = last.rank};
}

}  // namespace

Verdict verdict_on(int rank, const Heartbeat& beat, const std::string& what) {
  return {.message = fmt::format("{} {}. It was last seen in {}", rank_name(rank, beat), what,
                                 beat.place.empty() ? "its start-up" : beat.place),
          .culprit = rank};
}

std::optional<Verdict> judge(const std::vector<Sighting>& ranks, double timeout, bool sees_all) {
  const Sighting& quietest = *std::ranges::max_element(ranks, {}, &Sighting::silent);
  const Sighting& cut_off = *std::ranges::max_element(ranks, {}, &Sighting::broken);
  const bool stalled =
      sees_all && std::ranges::min_element(ranks, {}, &Sighting::still)->still >= timeout;
  const bool amiss = stalled || cut_off.broken > 0;
  if (quietest.silent >= (amiss ? std::min(suspect_silence, timeout / 2) : timeout)) {
    return verdict_on(quietest.rank, quietest.beat,
                      fmt::format("has died, stalled or been cut off: no sign of it for {:.0f} s",
                                  quietest.silent));
  }
  // Rank 0 has the better view, so the others give it time.
  if (cut_off.broken >= (sees_all ? 4 : 8) * suspect_silence) {
    Verdict verdict = verdict_on(cut_off.rank, cut_off.beat, "lost its link to the others");
    verdict.message += ": " + cut_off.beat.broken_link;
    return verdict;
  }
  return stalled && cut_off.broken == 0 ? blame_for_stall(ranks, timeout) : std::nullopt;
}

}  // namespace flowrun
