#include "runtime/exec/loop.h"

#include <algorithm>
#include <optional>

#include "runtime/exec/progress.h"
#include "runtime/exec/session.h"

namespace flowrun {
namespace {

void start_next_round(const GraphLoop& loop, std::int64_t round, Frame& frame) {
  for (const auto& [from, to] : loop.carried) {
    if (!frame.pass().flow->nodes[to].pruned) frame.set(to, frame.values(from), frame.ran(from));
  }
  for (int node = loop.first; node < loop.end; ++node) frame.set(node, {}, /*ran=*/false);
  frame.set(loop.counter, {Value(round)}, /*ran=*/true);
}

}  // namespace

void run_loop(const GraphLoop& loop, StepLane& body, Frame& frame) {
  Session& session = frame.session();
  // A loop that is skipped takes one round, in which its nodes yield their `otherwise`.
  const std::int64_t rounds = frame.ran(loop.counter) ? loop.rounds : 1;
  std::optional<RoundProgress> progress;
  if (frame.rounds.empty() && !frame.pass().training && !session.rehearsing())
    progress.emplace(session.console(), loop.name, rounds);
  frame.rounds.push_back(0);
  for (std::int64_t round = 0; round < rounds; ++round) {
    if (round > 0 && session.rehearsing()) round = rounds - 1;
    if (round > 0) start_next_round(loop, round, frame);
    frame.rounds.back() = round;
    body.run(frame);
    if (progress) progress->update(round + 1);
  }
  frame.rounds.pop_back();
}

}  // namespace flowrun
