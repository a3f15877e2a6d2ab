#include <fmt/format.h>
#include <gmock/gmock.h>

#include <csignal>
#include <thread>

#include "runtime/random.h"
#include "runtime/store/checkpoint_folder.h"
#include "tests/support/program.h"
#include "tests/support/run_graph.h"

namespace flowrun::test {
namespace {

using testing::HasSubstr;

/// The tiny codec with every kind of state in use, and far more steps than any test takes.
class Interruption : public testing::Test {
 protected:
  Interruption()
      : graph(folder.write("all_state.toml", fmt::format(R"toml(
format  = 1
extends = "{}"

[optimizer.g]
accumulate = 3

[state]
scale = 1.0

[train.steer]
type     = "set"
after    = "mel"
in.scale = "lerp(state.scale, 1 + waveform, 0.1)"

[train.g_backward]
in = "balanced + state.scale * fake.commitment"
)toml",
                                                         shipped_graph("encodec.toml").string()))) {
  }

  [[nodiscard]] std::vector<std::string> command(const std::string& run,
                                                 std::vector<std::string> more = {}) const {
    more.insert(more.begin(), {graph, "steps=100000", "log_every=2", "save_every=1",
                               "valid_every=4", "valid.files.limit=2", "--preset", "tiny",
                               "--threads", "1", "--device", "cpu", "--out", folder / run});
    return flowrun_command(std::move(more));
  }

  [[nodiscard]] std::int64_t saved_step(const std::string& run) const {
    const std::vector<std::int64_t> steps = CheckpointFolder(folder / run).steps();
    return steps.empty() ? -1 : steps.back();
  }

  /// The logged numbers, which unlike the timings must not depend on interruptions.
  [[nodiscard]] std::vector<nlohmann::json> logged(const std::string& run) const {
    std::vector<nlohmann::json> lines = read_metrics(folder / run);
    for (nlohmann::json& line : lines) {
      line.erase("time/step_s");
      line.erase("time/data_wait_share");
    }
    return lines;
  }

  /// Takes the run a few steps further, and compares it with one that was never interrupted.
  void expect_unharmed(const std::string& run) {
    const std::string end = std::to_string(saved_step(run) + 4);
    Program resumed(command(run, {"--stop-at", end}));
    Program straight(command("straight", {"--stop-at", end}));
    ASSERT_EQ(resumed.wait(), 0) << resumed.err();
    ASSERT_EQ(straight.wait(), 0) << straight.err();
    EXPECT_EQ(latest_checkpoint_files(folder / run), latest_checkpoint_files(folder / "straight"));
    EXPECT_EQ(read_symlink(folder / run / "checkpoints/best"),
              read_symlink(folder / "straight/checkpoints/best"));
  }

  TempFolder folder;
  std::filesystem::path graph;
};

TEST_F(Interruption, FiftyKillsChangeNoBit) {
  Random random(50);
  const std::filesystem::path half_written = folder / "run/checkpoints/.incomplete";
  int during_a_save = 0;
  for (int kill = 0; kill < 50; ++kill) {
    const std::int64_t saved = saved_step("run");
    Program program(command("run"));
    // A third of the kills fall around the start, a third inside a save, and a third anywhere.
    const std::int64_t moment = random.below(3);
    const auto reached = [&] {
      if (moment == 0) return !program.out().empty();
      return saved_step("run") > saved && (moment == 1 || exists(half_written));
    };
    ASSERT_TRUE(program.wait_until(reached)) << program.err();
    const std::int64_t longest_delay = std::array{250'000, 60'000, 1'500}.at(moment);
    std::this_thread::sleep_for(std::chrono::microseconds(random.below(longest_delay)));
    program.signal(SIGKILL);
    ASSERT_EQ(program.wait(), -SIGKILL) << program.err();
    EXPECT_THAT(program.err(), testing::Not(HasSubstr("corrupt")));
    during_a_save += exists(half_written) ? 1 : 0;
  }
  EXPECT_GT(during_a_save, 0);
  expect_unharmed("run");
  EXPECT_EQ(logged("run"), logged("straight"));
}

TEST_F(Interruption, SignalsFinishTheStepAndSave) {
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) {
    const std::int64_t saved = saved_step("run");
    Program program(command("run"));
    ASSERT_TRUE(program.wait_until([&] { return saved_step("run") > saved; })) << program.err();
    program.signal(signal);
    EXPECT_EQ(program.wait(), 128 + signal);
    EXPECT_THAT(program.out(), HasSubstr(fmt::format("Stopped by signal {} at step {},", signal,
                                                     saved_step("run"))));
    EXPECT_EQ(read_metrics(folder / "run").back()["step"], saved_step("run"));
  }
}

TEST_F(Interruption, AStoppedRunGoesOnAsIfNothingHappened) {
  Program program(command("run"));
  ASSERT_TRUE(program.wait_until([&] { return saved_step("run") > 0; })) << program.err();
  program.signal(SIGTERM);
  ASSERT_EQ(program.wait(), 128 + SIGTERM);
  expect_unharmed("run");
}

TEST_F(Interruption, ASecondInterruptExitsAtOnce) {
  // This validation would take hours.
  Program program(command("run", {"flow.valid.steps=100000000"}));
  ASSERT_TRUE(program.wait_until([&] { return exists(folder / "run/metrics.jsonl"); }))
      << program.err();
  program.signal(SIGINT);
  ASSERT_TRUE(program.wait_until(
      [&] { return program.err().find("interrupt again") != std::string::npos; }));
  program.signal(SIGINT);
  EXPECT_EQ(program.wait(), 128 + SIGINT);
  EXPECT_EQ(saved_step("run"), -1);
}

TEST_F(Interruption, ASecondProcessIsRefused) {
  Program first(command("run"));
  ASSERT_TRUE(first.wait_until([&] { return saved_step("run") > 0; })) << first.err();
  Program second(command("run"));
  EXPECT_EQ(second.wait(), 2);
  EXPECT_THAT(second.err(), HasSubstr("another flowrun process"));
  first.signal(SIGTERM);
  EXPECT_EQ(first.wait(), 128 + SIGTERM);
}

TEST_F(Interruption, AFullDiskKeepsTheLastGoodCheckpoint) {
  ASSERT_EQ(Program(command("run", {"--stop-at", "3"})).wait(), 0);
  const auto before = latest_checkpoint_files(folder / "run");

  // A limit on file sizes makes writes fail part way, as a full disk does, and needs no mount.
  std::vector<std::string> limited = command("run");
  limited.insert(limited.begin(), {"sh", "-c", "ulimit -f 100; exec \"$@\"", "sh"});
  Program program(limited);
  EXPECT_EQ(program.wait(), 1);
  EXPECT_THAT(program.err(),
              testing::AllOf(HasSubstr("could not be saved"), HasSubstr("File too large")));
  EXPECT_EQ(latest_checkpoint_files(folder / "run"), before);
  EXPECT_FALSE(exists(folder / "run/checkpoints/.incomplete"));
  expect_unharmed("run");
}

}  // namespace
}  // namespace flowrun::test
