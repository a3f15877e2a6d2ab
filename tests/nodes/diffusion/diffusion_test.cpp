#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <set>

#include "tests/support/direct_calls.h"
#include "tests/support/run_graph.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

TEST(NoiseLevel, SchedulesMatchInEachElement) {
  const Vectors vectors("jen1/schedules");
  for (const std::string schedule : {"linear", "cosine"}) {
    DirectNode node("noise_level", {{"schedule", schedule}});
    PortValues levels = node.run({{"t", at::arange(1000)}});
    const auto expect_close = [&](const Tensor& ours, const std::string& name) {
      EXPECT_LT((ours.cpu() / vectors[schedule + name].cpu() - 1).abs().max().item<double>(), 2e-4)
          << schedule << name;
    };
    expect_close(levels["beta"].tensor(), ".beta");
    expect_close(levels["signal"].tensor().square(), ".alpha_bar");
    EXPECT_EQ(node.run({{"t", -1}})["noise"].number(), 0);
    EXPECT_THAT([&] { node.run({{"t", 1000}}); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr("-1 to 999")));
  }
  EXPECT_THAT(reported_errors("noise_level", {{"timesteps", 20}}),
              testing::HasSubstr("more than 20"));
}

TEST(SpanMask, GivenSpansMatch) {
  const Vectors vectors("jen1/masks_conditioners");
  const Tensor latent = vectors["mask.in.latent"];
  const auto context = [&](const char* span, std::vector<NamedValue> inputs) {
    inputs.push_back({"like", latent});
    const Tensor known = DirectNode("span_mask", {{"span", span}}).run(inputs)["known"].tensor();
    return at::cat({latent * known, known}, 1);
  };
  EXPECT_MATCHES(context("all", {}), vectors["mask.text_guided.context"], 0);
  EXPECT_MATCHES(context("inside", {{"start", 7}, {"length", 13}}),
                 vectors["mask.music_inpaint.context"], 0);
  EXPECT_MATCHES(context("end", {{"length", 19}}), vectors["mask.music_cont.context"], 0);
  const Tensor expected = vectors["mask.generate"];
  EXPECT_MATCHES(DirectNode("span_mask", {})
                     .run({{"like", expected},
                           {"start", 24'000},
                           {"length", 36'000},
                           {"total", 96'000}})["known"]
                     .tensor(),
                 expected, 0);
}

TEST(SpanMask, DrawsEveryLengthFromAFifthToFourFifths) {
  TempFolder folder;
  const Outcome outcome = run_graph_text(folder, R"toml(
flow.train.steps = 200
train.known = { type = "span_mask", in.like = "zeros([2, 3, 15])" }
train.seen = { type = "probe", in.hidden = "15 - sum(known) / 2" })toml");
  const std::vector<double> hidden = outcome.numbers("hidden");
  EXPECT_EQ(std::set(hidden.begin(), hidden.end()),
            std::set<double>({3, 4, 5, 6, 7, 8, 9, 10, 11, 12}));
}

TEST(Standardizer, LearnsFromItsFirstBatchesEvenFarFromZero) {
  DirectModel scaler("standardizer", {{"channels", 3}, {"batches", 4}});
  const Tensor all =
      Random(1).normal({8, 3, 50}) * 0.1 + at::arange(8).view({8, 1, 1}) * 0.05 + 300;
  for (const Tensor& batch : all.chunk(4))
    scaler.call("forward", {{"x", batch}}, /*training=*/true);
  scaler.call("forward", {{"x", all * 5}}, /*training=*/true);
  const Tensor y = scaler.call("forward", {{"x", all}})["y"].tensor();
  EXPECT_LT(y.mean(at::IntArrayRef{0, 2}).abs().max().item<double>(), 0.01);
  EXPECT_MATCHES(y.square().mean(at::IntArrayRef{0, 2}), at::ones({3}), 0.01);
  EXPECT_MATCHES(scaler.call("restore", {{"x", y}})["y"].tensor(), all, 1e-6);
}

}  // namespace
}  // namespace flowrun::test
