#include "runtime/recompute.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "tests/support/device.h"
#include "tests/support/direct_calls.h"
#include "tests/support/run_graph.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

TEST(Recompute, ABlockRunsAgainAndGivesTheSameFirstAndSecondDerivatives) {
  const Tensor weight = Random(1).normal({3, 3}, test_device()).requires_grad_(true);
  const Tensor x = Random(2).normal({2, 3}, test_device()).requires_grad_(true);
  int runs = 0;
  const auto gradients = [&] {
    const BlockFunction block = [&](const auto& in) {
      ++runs;
      return in[0].mm(weight).tanh();
    };
    const Tensor loss = run_block({run_block({x, Tensor()}, block)}, block).square().sum();
    const Tensor slope = torch::autograd::grad({loss}, {x}, {}, true, /*create_graph=*/true)[0];
    return at::stack({gradient_of(loss, weight), gradient_of(slope.square().sum(), weight)});
  };
  const Tensor plain = gradients();
  EXPECT_EQ(runs, 2);
  const Recomputing recomputing;
  EXPECT_MATCHES(gradients(), plain, 1e-6);
  EXPECT_GE(runs, 2 + 6);
}

TEST(Recompute, ABlockThatUsesAnotherTapeKeepsItsOwn) {
  const Tensor weight = at::ones({2}).requires_grad_(true);
  const Tensor outside = weight * 3;
  const Recomputing recomputing;
  const Tensor y = run_block({weight}, [&](const auto& in) { return in[0] * outside; });
  EXPECT_MATCHES(gradient_of(y.sum(), weight), at::full({2}, 6.0), 0);
}

TEST(Recompute, LayersDrawTheSameAgainAndLearnTheirStatisticsOnce) {
  TempFolder folder;
  const std::string graph = R"toml(
[model.net]
type   = "layers"
layers = [{ type = "conv1d", in = 1, out = 4, kernel = 3 }, { type = "dropout", p = 0.5 },
          { type = "batch_norm" }, { type = "tanh" }, { type = "lstm" }, { type = "dropout", p = 0.5 }]
[optimizer.o]
type   = "adam"
models = ["net"]
eps    = 1e-3
[flow.train]
steps = 3
[train]
y        = { type = "forward", model = "net", in = "normal([4, 1, 20])" }
backward = { type = "backward", in = "mean((y - 1) ** 2)", optimizer = "o" }
update   = { type = "update", in = "backward" }
)toml";
  for (const std::string flag : {"true", "false"}) {
    const Outcome outcome = run_graph_text(
        folder, graph,
        {.overrides = {"model.net.recompute=" + flag}, .settings = {.out = folder / flag}});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }
  for (const char* file : {"net", "optimizer.o"})
    EXPECT_MATCHES(latest_tensors(folder / "true", file), latest_tensors(folder / "false", file),
                   1e-6);
}

}  // namespace

}  // namespace flowrun::test
