#include "runtime/precision.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "nodes/layers/convolution.h"
#include "nodes/layers/residual_quantizer.h"
#include "nodes/spectral/mel.h"
#include "runtime/exec/frame.h"
#include "runtime/exec/session.h"
#include "tests/support/direct_calls.h"
#include "tests/support/run_graph.h"
#include "tests/support/small_graph.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

/// `small_graph` with a model that autocast applies to.
Outcome train_linear(TempFolder& folder, const std::string& more,
                     std::vector<std::string> overrides) {
  std::string graph = small_graph;
  graph.replace(graph.find("in.x  = \"data.x\""), 16, "in = \"data.x / 7\"");
  overrides.emplace_back(
      R"(model.m={ type = "layers", layers = [{ type = "linear", in = 1, out = 3 }] })");
  return run_graph_text(folder, graph + more, {.overrides = overrides});
}

Outcome train_tiny_codec(const std::filesystem::path& run, const std::string& precision,
                         int steps) {
  return run_graph_file(shipped_graph("encodec.toml"),
                        {.overrides = {"precision=" + precision, "validate=false", "log_every=1",
                                       "optimizer.g.loss_scale_interval=2"},
                         .preset = "tiny",
                         .settings = {.out = run, .stop_at = steps}});
}

TEST(Precision, ModelsComputeIn16BitsAndYieldFloat32) {
  const auto output = [](const std::vector<std::string>& overrides) {
    TempFolder folder;
    return train_linear(folder, probe(R"(y = "y")"), overrides).probed.at("y").front().tensor();
  };
  const Tensor exact = output({});
  for (const auto& [name, type] : {std::pair("bf16", at::kBFloat16), {"fp16", at::kHalf}}) {
    const std::string precision = std::string("precision=") + name;
    const Tensor rounded = output({precision});
    EXPECT_EQ(rounded.scalar_type(), at::kFloat);
    EXPECT_TRUE(rounded.equal(rounded.to(type).to(at::kFloat)));
    EXPECT_FALSE(rounded.equal(exact));
    EXPECT_MATCHES(rounded, exact, 2e-2);
    EXPECT_TRUE(output({precision, "train.y.autocast=false"}).equal(exact));
    EXPECT_TRUE(output({precision, "flow.train.precision=float32"}).equal(exact));
  }
}

TEST(Precision, SpectraAndCodebooksStayFloat32) {
  const Tensor audio = Random(1).normal({2, 1, 900});
  const Tensor latent = Random(2).normal({2, 6, 50});
  const auto results = [&](Precision precision) {
    const Autocast autocast(precision, at::kCPU);
    LayerHost host;
    ResidualQuantizer quantizer(
        host.scope(),
        {.codebooks = 2, .codebook = {16, 6, /*decay=*/0.9, /*kmeans_iterations=*/3}});
    Random random(3);
    TensorMap tensors = host.state();
    tensors["latent"] = quantizer.quantize(latent, 2, &random).latent;
    tensors["mel"] = log_mel_power(audio, 24000, {.window = 256, .mels = 20, .floor = 1e-5});
    return tensors;
  };
  EXPECT_MATCHES(results(Precision::bf16), results(Precision::float32), 1e-6);
  EXPECT_MATCHES(results(Precision::fp16), results(Precision::float32), 1e-6);
}

TEST(Precision, ChannelsLastConvolutionsGiveTheSameNumbers) {
  // Autocast leaves float64 alone, but takes the path of a GPU.
  const Tensor input = Random(1).normal({2, 4, 9}).to(at::kDouble).requires_grad_(true);
  const Tensor weight = Random(2).normal({4, 4, 3}).to(at::kDouble);
  const auto results = [&](Precision precision, const Padding& padding) {
    const Autocast autocast(precision, at::kCPU);
    const Tensor down = convolve_1d(input, weight, {}, {2, /*dilation=*/2, padding});
    const Tensor up = convolve_transposed_1d(down, weight, {}, 2, {1, 0});
    EXPECT_EQ(down.stride(1) == 1, precision != Precision::float32);
    return TensorMap{{"output", up}, {"gradient", gradient_of(up.square().sum(), input)}};
  };
  using enum Padding::Mode;
  for (const Padding& padding :
       {Padding{3, 0, reflect}, {2, 5, reflect}, {12, 1, reflect}, {1, 2, zeros}})
    EXPECT_MATCHES(results(Precision::bf16, padding), results(Precision::float32, padding), 1e-12);
}

TEST(LossScale, BacksOffWithoutCountingAsASkipAndGrowsAgain) {
  TempFolder folder;
  const Outcome outcome =
      train_linear(folder, probe(R"(scale = "update.loss_scale")"),
                   {"precision=fp16", "steps=24", "optimizer.o.lr=1e-6", "train.loss.in=sum(y) / 4",
                    "train.y.in=data.x * 0", "optimizer.o.max_skips=1",
                    "optimizer.o.loss_scale=1048576", "optimizer.o.loss_scale_interval=10"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.err, "");
  // A bias's gradient is half the scale, and fp16 ends just below 65536.
  std::vector<double> expected(19, 65536);
  expected[9] = 131072;
  EXPECT_EQ(outcome.numbers("scale"), expected);
  EXPECT_THAT(outcome.out, testing::HasSubstr("fp16 overflowed, so its loss scale is now 65536"));
}

TEST(LossScale, StillStopsARunWhoseDataIsNotFinite) {
  TempFolder folder;
  const Outcome outcome = train_linear(
      folder, "", {"precision=fp16", "optimizer.o.max_skips=3", "train.data.in.x=prepare / 0"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, testing::HasSubstr("3 updates in a row"));
}

TEST(LossScale, KeepsInnerGradientsThatFp16WouldRoundToZero) {
  const std::string nodes = R"toml(
[train.watched]
type  = "watch"
in    = "y"
after = "y"

[train.z]
type  = "forward"
model = "critic"
in    = "watched"
after = "watched"

[train.slope]
type  = "gradient"
in    = { of = "z * 1e-8", wrt = "watched" }
after = "z"

[train.judged]
type  = "forward"
model = "critic"
in    = "y"
after = "slope"

[train.balanced]
type     = "balancer"
in.at    = "y"
in.terms = { faint = "mean(judged) * 1e-9" }
weights  = { faint = 1 }
after    = "judged"

[model.critic]
type   = "layers"
layers = [{ type = "linear", in = 3, out = 1, bias = false }]
)toml" + probe(R"(slope = "slope", norm = "balanced.norms")");
  const auto inner = [&](const std::string& precision) {
    TempFolder folder;
    const Outcome outcome =
        train_linear(folder, nodes,
                     {precision, "steps=1", "train.loss.in=balanced + sum(slope ** 2)",
                      "optimizer.o.loss_scale=16384", R"(optimizer.o.models=["m", "critic"])"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return TensorMap{{"slope", outcome.probed.at("slope")[0].tensor()},
                     {"norm", outcome.probed.at("norm")[0].tensor()}};
  };
  EXPECT_MATCHES(inner("precision=fp16"), inner("precision=float32"), 5e-3);
}

TEST(Precision, TheCodecTrainsAndResumesExactlyInEach) {
  TempFolder folder;
  ASSERT_EQ(train_tiny_codec(folder / "float32", "float32", 1).status, 0);
  const auto first_loss = [&](const std::string& run) {
    return read_metrics(folder / run).front().at("train/waveform").get<double>();
  };
  for (const std::string precision : {"bf16", "fp16"}) {
    const Outcome outcome = train_tiny_codec(folder / precision, precision, 14);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_NEAR(first_loss(precision) / first_loss("float32"), 1, 0.02);
    const TensorMap optimizer = latest_tensors(folder / precision, "optimizer.g");
    EXPECT_GE(optimizer.at("updates").item<int>(), 4);
    EXPECT_EQ(optimizer.contains("loss_scale"), precision == "fp16");

    const auto paused = folder / (precision + "-paused");
    train_tiny_codec(paused, precision, 11);
    train_tiny_codec(paused, precision, 14);
    EXPECT_EQ(latest_checkpoint_files(paused), latest_checkpoint_files(folder / precision));
    EXPECT_THAT(train_tiny_codec(paused, "float32", 15).err,
                testing::HasSubstr("flow.train.precision"));
  }
}

}  // namespace
}  // namespace flowrun::test
