#include "runtime/ranks/verdict.h"

#include <gmock/gmock.h>

namespace flowrun::test {
namespace {

/// Three ranks that have all entered 7 exchanges, and stood still for so long.
std::vector<Sighting> ranks_still_for(double seconds) {
  std::vector<Sighting> ranks;
  for (int rank = 0; rank < 3; ++rank)
    ranks.push_back({rank, {.moves = 1, .calls = 7, .place = "node 'x'"}, 0, seconds});
  return ranks;
}

int culprit_among(const std::vector<Sighting>& ranks) {
  const std::optional<Verdict> verdict = judge(ranks, /*timeout=*/60, /*sees_all=*/true);
  return verdict ? verdict->culprit : Verdict::nobody;
}

TEST(Verdict, WaitsWhileAnyRankMoves) {
  std::vector<Sighting> ranks = ranks_still_for(100);
  ranks[1].still = 59;
  ranks[2].silent = 59;
  EXPECT_EQ(culprit_among(ranks), Verdict::nobody);
  ranks[2].silent = 60;
  EXPECT_EQ(culprit_among(ranks), 2);
}

TEST(Verdict, BlamesTheRankThatTheOthersWaitFor) {
  std::vector<Sighting> ranks = ranks_still_for(60);
  // On a GPU, a rank that waits for the device looks busy.
  ranks[2].beat.calls = 6;
  EXPECT_EQ(culprit_among(ranks), 2);
  EXPECT_THAT(judge(ranks, 60, true)->message, testing::HasSubstr("stalled for 60 s in node 'x'"));
  EXPECT_FALSE(judge(ranks, 60, /*sees_all=*/false));
  // The last heartbeat of a frozen rank says nothing about now.
  ranks[1].silent = 58;
  EXPECT_EQ(culprit_among(ranks), 1);
}

TEST(Verdict, AfterABrokenLinkBlamesTheSilentRankSoon) {
  std::vector<Sighting> ranks = ranks_still_for(2);
  ranks[0].broken = 2;
  EXPECT_EQ(culprit_among(ranks), Verdict::nobody);
  ranks[1].silent = 2;
  EXPECT_EQ(culprit_among(ranks), 1);
}

TEST(Verdict, LetsAllRanksTakeLongToStart) {
  std::vector<Sighting> ranks = ranks_still_for(1000);
  EXPECT_EQ(culprit_among(ranks), 0);
  for (Sighting& rank : ranks) rank.beat.moves = 0;
  EXPECT_EQ(culprit_among(ranks), Verdict::nobody);
}

}  // namespace
}  // namespace flowrun::test
