#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <set>

#include "nodes/layers/lstm.h"
#include "runtime/host/device.h"
#include "runtime/host/device_module.h"
#include "tests/support/device.h"
#include "tests/support/direct_calls.h"
#include "tests/support/program.h"
#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

class Gpu : public testing::Test {
 protected:
  void SetUp() override {
    if (!test_device_was_chosen()) GTEST_SKIP() << "needs FLOWRUN_TEST_DEVICE";
  }

  /// Returns what the run printed.
  std::string train(const std::string& run, std::vector<std::string> more,
                    const std::string& recipe = "encodec") {
    more.insert(more.begin(), {shipped_graph(recipe + ".toml"), "--preset", "tiny", "--device",
                               test_device().str(), "--threads", "1", "--out", folder / run});
    Program program(flowrun_command(std::move(more)));
    EXPECT_EQ(program.wait(), 0) << program.err();
    return program.out();
  }

  TempFolder folder;
};

class WaitCounter : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    if (warning.msg().find("synchronizing") != std::string::npos) ++waits;
  }

  int waits = 0;
};

TEST_F(Gpu, ResumesExactlyWhenDeterministic) {
  for (const std::string name : {"float32", "bf16", "fp16"}) {
    const std::string precision = "precision=" + name;
    train(name, {precision, "--deterministic"});
    train(name + "-paused", {precision, "--deterministic", "--stop-at", "13"});
    train(name + "-paused", {precision, "--deterministic"});
    EXPECT_EQ(latest_checkpoint_files(folder / name),
              latest_checkpoint_files(folder / (name + "-paused")))
        << name;
  }
}

TEST_F(Gpu, TheOtherRecipesResumeExactlyInMixedPrecision) {
  const auto tensor_files = [&](const std::string& run) {
    auto files = latest_checkpoint_files(folder / run);
    files.erase("manifest.json");  // It names the folder of a codec that was trained first.
    return files;
  };
  for (const std::string recipe : {"jen1", "deep_privacy2", "rrcm"}) {
    train(recipe, {"precision=bf16", "--deterministic"}, recipe);
    train(recipe + "-paused", {"precision=bf16", "--deterministic", "--stop-at", "5"}, recipe);
    train(recipe + "-paused", {"precision=bf16", "--deterministic"}, recipe);
    EXPECT_EQ(tensor_files(recipe), tensor_files(recipe + "-paused")) << recipe;
  }
}

TEST_F(Gpu, OneRankInAGroupTrainsAsAProcessAlone) {
  train("alone", {"--deterministic", "--no-tf32", "--stop-at", "3"});
  EXPECT_THAT(train("group", {"--deterministic", "--no-tf32", "--stop-at", "3", "--ranks", "1"}),
              testing::HasSubstr(test_device().is_cuda() ? "over NCCL" : "over Gloo"));
  EXPECT_MATCHES(latest_tensors(folder / "group", "codec"),
                 latest_tensors(folder / "alone", "codec"), 1e-4);
}

TEST_F(Gpu, StepWaitsOnlyOnceForEachUpdate) {
  if (test_device().is_cpu()) GTEST_SKIP() << "the CPU never waits";
  WaitCounter counter;
  std::optional<c10::WarningUtils::WarningHandlerGuard> counting;
  Trial trial{.overrides = {"d_chance=1", "validate=false", "log_every=100", "save_every=100",
                            "bandwidths=[6]", "train.probe.type=probe"},
              .preset = "tiny",
              .settings = {.out = folder / "run"}};
  trial.on_probe = [&](Call& call) {
    if (call.step() == 5) counting.emplace(&counter);
    module_of(test_device())->warn_of_waits(call.step() >= 5 && call.step() < 15);
  };
  const Outcome outcome = run_graph_file(shipped_graph("encodec.toml"), trial);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(counter.waits, 2 * 10);
}

TEST_F(Gpu, ExpressionsMixTheHostsNumbersWithTheDevicesWithoutWaiting) {
  WaitCounter counter;
  const c10::WarningUtils::WarningHandlerGuard counting(&counter);
  Trial trial{.overrides = {"steps=2"}};
  trial.on_hook = [&](Call& call) {
    if (!call.in_data_lane() && !test_device().is_cpu())
      module_of(test_device())->warn_of_waits(call.step() == 1 && call.in("value").number() == 1);
  };
  const Outcome outcome = run_graph_text(folder, small_graph + R"toml(
[train.begin]
type = "hook"
in   = 1
[train.mixed]
type = "expr"
in   = "sum(reshape(data.x, [2]) * stack([1, 2], 0)) + sum(stack([sum(data.x), 4], 0)) + sum(where(data.x > 2, data.x, 0.5))"
[train.end]
type = "hook"
in   = 0
)toml" + probe(R"(sum = "mixed + begin + end")"),
                                         trial);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.numbers("sum").at(1), 8 + 9 + 3.5 + 1);
  EXPECT_EQ(counter.waits, 0);
}

TEST_F(Gpu, AnLstmHasTheCpusSecondDerivative) {
  const auto penalty_gradient = [](at::Device device) {
    LayerHost host;
    const LstmLayer lstm(host.scope(), {.width = 4, .layers = 2});
    if (!device.is_cpu()) move_to_test_device(host);
    const Tensor x = Random(1).normal({2, 4, 5}, device).requires_grad_(true);
    const Tensor slope =
        torch::autograd::grad({lstm(x).square().sum()}, {x}, {}, true, /*create_graph=*/true)[0];
    return gradient_of(slope.square().sum(), host.parameters().front());
  };
  EXPECT_MATCHES(penalty_gradient(test_device()), penalty_gradient(at::kCPU), 1e-4);
}

TEST_F(Gpu, ASpeechEncoderGivesItemsOfManyLengthsWhatEachGetsAlone) {
  for (const char* norm : {"group", "layer"}) {
    DirectModel encoder("wav2vec2", {{"conv_widths", Literal::List(7, Literal(8))},
                                     {"conv_norm", norm},
                                     {"normalize", true},
                                     {"width", 16},
                                     {"heads", 2},
                                     {"layers", 2},
                                     {"inner_width", 8},
                                     {"position_groups", 2}});
    const Value audio(Random(1).normal({3, 1, 3000}) + 1,
                      {.rate = 16'000, .lengths = {3000, 1234, 100}});
    const Tensor alone = encoder.call("forward", {{"audio", audio}})["features"].tensor();
    move_to_test_device(encoder.model());
    const Value moved = audio.with(audio.tensor().to(test_device()));
    EXPECT_MATCHES(encoder.call("forward", {{"audio", moved}})["features"].tensor(), alone, 1e-4)
        << norm;
  }
}

TEST_F(Gpu, AnEvaluationTunesNoKernels) {
  std::set<std::pair<bool, bool>> seen;
  Trial trial{.overrides = {"steps=2", "train.probe.type=probe", "valid.probe.type=probe"},
              .preset = "tiny",
              .settings = {.out = folder / "run"}};
  trial.on_probe = [&](Call& call) {
    seen.emplace(call.evaluating(), at::globalContext().benchmarkCuDNN());
  };
  ASSERT_EQ(run_graph_file(shipped_graph("encodec.toml"), trial).status, 0);
  EXPECT_EQ(seen, (std::set{std::pair(true, false), {false, !test_device().is_cpu()}}));
}

TEST_F(Gpu, OutOfMemoryNamesTheNodeAndASmallerBatch) {
  const Outcome outcome = run_graph_file(
      shipped_graph("encodec.toml"),
      {.overrides = {"train.waveform.in.real=data.audio + mean(zeros([10000000, 10000000]))"},
       .preset = "tiny",
       .settings = {.out = folder / "run"}});
  EXPECT_THAT(outcome.err, testing::ContainsRegex("train.waveform.*out of memory. Try batch=1"));
  EXPECT_THAT(outcome.err,
              testing::HasSubstr("model.codec.recompute=true model.critic.recompute=true"));
}

}  // namespace
}  // namespace flowrun::test
