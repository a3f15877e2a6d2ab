#include <gmock/gmock.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "runtime/exec/frame.h"
#include "runtime/exec/session.h"
#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"

namespace flowrun::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

bool in_rehearsal(const Call& call) { return frame_of(call).session().rehearsing(); }

const std::string step_hook = R"(
[train.late]
type = "hook"
in   = "loss"
)";

// No clock decides this test: each step blocks until the data lane has got ahead of it.
TEST(Lanes, DataIsPreparedDuringTheStepAndOnlySoFarAhead) {
  constexpr std::int64_t steps = 30;
  std::mutex mutex;
  std::condition_variable prepared_more;
  std::int64_t prepared = 0;
  std::int64_t furthest_ahead = 0;
  std::set<std::thread::id> step_threads;
  std::set<std::thread::id> data_threads;

  Trial trial{.overrides = {"steps=30"}, .settings = {.data_threads = 2}};
  trial.on_hook = [&](Call& call) {
    if (in_rehearsal(call)) return;
    const std::scoped_lock lock(mutex);
    data_threads.insert(std::this_thread::get_id());
    ++prepared;
    prepared_more.notify_all();
  };
  trial.on_probe = [&](Call& call) {
    std::unique_lock lock(mutex);
    step_threads.insert(std::this_thread::get_id());
    const std::int64_t wanted = 2 * std::min(steps, call.step() + 3);
    EXPECT_TRUE(
        prepared_more.wait_for(lock, std::chrono::minutes(1), [&] { return prepared >= wanted; }));
    furthest_ahead = std::max(furthest_ahead, (prepared / 2) - call.step() - 1);
  };
  TempFolder folder;
  const Outcome outcome = run_graph_text(folder, small_graph + probe(R"(x = "loss")"), trial);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(prepared, 2 * steps);
  EXPECT_LE(furthest_ahead, 4);
  EXPECT_THAT(step_threads, testing::ElementsAre(std::this_thread::get_id()));
  EXPECT_FALSE(data_threads.contains(std::this_thread::get_id()));
}

TEST(Lanes, SerialUsesOneThreadAndNeverRunsAhead) {
  std::int64_t prepared = 0;
  const auto caller = std::this_thread::get_id();
  Trial trial{.settings = {.serial = true}};
  trial.on_hook = [&](Call& call) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    prepared += in_rehearsal(call) ? 0 : 1;
  };
  trial.on_probe = [&](Call& call) { EXPECT_EQ(prepared, 2 * (call.step() + 1)); };
  TempFolder folder;
  EXPECT_EQ(run_graph_text(folder, small_graph + probe(R"(x = "loss")"), trial).status, 0);
  EXPECT_EQ(prepared, 12);
}

TEST(Lanes, SlowItemsDoNotChangeTheOrder) {
  Trial trial{.settings = {.data_threads = 5}};
  trial.on_hook = [](Call& call) {
    std::this_thread::sleep_for(std::chrono::milliseconds(call.random().below(10)));
  };
  TempFolder folder;
  const Outcome outcome =
      run_graph_text(folder, small_graph + probe(R"x(first = "at(data.x, 0)")x"), trial);
  EXPECT_THAT(outcome.numbers("first"), testing::ElementsAre(0, 2, 4, 6, 0, 2));
}

class FailingNode : public testing::TestWithParam<bool> {
 protected:
  static Outcome run(const std::function<void(Call&)>& hook, TempFolder& folder) {
    return run_graph_text(
        folder, small_graph + step_hook,
        {.overrides = {"steps=50"}, .settings = {.serial = GetParam()}, .on_hook = hook});
  }
};

TEST_P(FailingNode, InTheDataLaneEndsTheRunAtItsOwnStep) {
  TempFolder folder;
  const Outcome outcome = run(
      [](Call& call) {
        if (frame_of(call).item && call.item().index == 13) throw std::runtime_error("boom");
      },
      folder);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("graph.toml:"), HasSubstr("'train.prepare'"),
                                 HasSubstr("in step 7: boom"), HasSubstr("item: item5")));
  EXPECT_EQ(std::filesystem::read_symlink(folder / "run/checkpoints/latest"), "step-00000006");
}

TEST_P(FailingNode, InTheStepLaneIsNamedWhateverItThrows) {
  TempFolder folder;
  const Outcome outcome = run(
      [](Call& call) {
        if (!frame_of(call).item && call.step() == 3) throw 42;
      },
      folder);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("'train.late'"), HasSubstr("in step 4")));
}

TEST_P(FailingNode, InTheBackgroundIsNamedToo) {
  TempFolder folder;
  const Outcome outcome = run(
      [](Call& call) {
        if (!frame_of(call).item) call.write([] { throw std::runtime_error("no room"); });
      },
      folder);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("'train.late'"), HasSubstr("no room")));
}

INSTANTIATE_TEST_SUITE_P(SerialOrNot, FailingNode, testing::Bool());

TEST(Rehearsal, FindsAShapeErrorThatWouldComeMuchLater) {
  TempFolder folder;
  const Outcome outcome = run_graph_text(folder, small_graph + R"toml(
[train.rare]
type = "hook"
in   = "data.x + zeros([3, 1])"
when = "step == 5"
)toml");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("'train.rare'"), HasSubstr("rehearsal"), HasSubstr("size")));
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("frame #")));
  EXPECT_FALSE(std::filesystem::exists(folder / "run/metrics.jsonl"));
  EXPECT_FALSE(std::filesystem::exists(folder / "run/checkpoints"));
}

TEST(Rehearsal, ForcesSchedulesAndHonoursGuards) {
  const auto status_when = [](const std::string& condition) {
    TempFolder folder;
    return run_graph_text(folder, small_graph + fmt::format(R"toml(
[train.late]
type = "expr"
in   = "step > 100"
[train.broken]
type = "hook"
in   = "data.x + zeros([3, 1])"
when = "{}"
)toml",
                                                            condition))
        .status;
  };
  EXPECT_EQ(status_when("late"), 2);
  EXPECT_EQ(status_when("late and data.size == 2"), 2);
  EXPECT_EQ(status_when("late and data.size == 3"), 0);
  EXPECT_EQ(status_when("loss < 0"), 0);
}

TEST(Rehearsal, LeavesNoTraceInWeightsBuffersOrOptimizers) {
  TempFolder folder;
  const Outcome outcome =
      run_graph_text(folder, small_graph, {.overrides = {"steps=1", "optimizer.o.lr=0.25"}});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const TensorMap model = latest_tensors(folder / "run", "m");
  EXPECT_NEAR(model.at("w").item<double>(), 0.75, 1e-6);
  EXPECT_EQ(model.at("seen").item<double>(), 1);
  EXPECT_EQ(latest_tensors(folder / "run", "optimizer.o").at("updates").item<int>(), 1);
}

}  // namespace
}  // namespace flowrun::test
