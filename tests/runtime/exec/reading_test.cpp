#include <gmock/gmock.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "runtime/exec/frame.h"
#include "runtime/exec/session.h"
#include "runtime/registry.h"
#include "runtime/threading.h"
#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"

namespace flowrun::test {
namespace {

/// Takes a while for each item, and notes how many it had at once.
class SlowRead : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "slow_read",
            .help = "Waits.",
            .inputs = {{"value", "Any"}},
            .outputs = all_spread_as(Spread::inherited, {{"value", "The input"}}),
            .reads_files = true};
  }

  void run(Call& call) override {
    const int now = ++inside;
    for (int seen = most; seen < now && !most.compare_exchange_weak(seen, now);) {
    }
    {
      const WaitingForFile waiting;
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    --inside;
    call.out("value", call.in("value"));
  }

  static inline std::atomic<int> inside = 0;
  static inline std::atomic<int> most = 0;
};

const Register<SlowRead> slow_read_type;

int most_reads_at_once(std::vector<std::string> overrides) {
  TempFolder folder;
  SlowRead::most = 0;
  overrides.insert(overrides.end(), {"train.prepare.type=slow_read", "steps=12"});
  const Outcome outcome =
      run_graph_text(folder, small_graph + probe(R"toml(x = "sum(data.x)")toml"),
                     {.overrides = overrides, .settings = {.data_threads = 1}});
  EXPECT_THAT(outcome.numbers("x"), testing::ElementsAre(1, 5, 9, 13, 1, 5, 9, 13, 1, 5, 9, 13))
      << outcome.err;
  return SlowRead::most;
}

TEST(Reading, SlowFilesAreReadManyAtOnceUnlessTheGraphLimitsThat) {
  EXPECT_GT(most_reads_at_once({}), 4);
  EXPECT_LE(most_reads_at_once({"train.prepare.concurrency=3"}), 3);
  EXPECT_LE(most_reads_at_once({"flow.train.prefetch=1"}), 2);
}

TEST(Reading, ConcurrencyIsOnlyForTheDataLane) {
  TempFolder folder;
  EXPECT_THAT(run_graph_text(folder, small_graph, {.overrides = {"train.y.concurrency=2"}}).err,
              testing::HasSubstr("only a node above the batch"));
}

// No clock decides this test: the step before the evaluation blocks until its first item is there.
TEST(Reading, AnEvaluationsBatchesAreBegunBeforeItIsDue) {
  std::mutex mutex;
  std::condition_variable came;
  bool has_item = false;
  Trial trial{.overrides = {"steps=8"}};
  trial.on_hook = [&](Call& call) {
    if (!call.evaluating() || frame_of(call).session().rehearsing()) return;
    const std::scoped_lock lock(mutex);
    has_item = true;
    came.notify_all();
  };
  trial.on_probe = [&](Call& call) {
    std::unique_lock lock(mutex);
    if (call.step() == 6) {
      EXPECT_TRUE(came.wait_for(lock, std::chrono::minutes(1), [&] { return has_item; }));
    } else if (call.step() < 4) {
      EXPECT_FALSE(has_item);
    }
  };
  TempFolder folder;
  const Outcome outcome = run_graph_text(folder, small_graph + probe("") + R"toml(
[train.score]
type  = "eval"
flow  = "valid"
every = 8
[flow.valid]
outputs = "means"
[valid]
item  = { type = "numbers", size = 4 }
seen  = { type = "hook", in = "item" }
data  = { type = "batch", in.x = "seen", size = 2 }
means = { type = "mean", in.x = "data.x" }
)toml",
                                         trial);
  EXPECT_EQ(read_metrics(folder / "run").back().at("valid/x"), 1.5) << outcome.err;
}

}  // namespace

}  // namespace flowrun::test
