#include "nodes/layers/residual_quantizer.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "tests/support/device.h"
#include "tests/support/direct_calls.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

QuantizerSettings reference_quantizer(std::int64_t codebooks) {
  return {.codebooks = codebooks,
          .codebook = {.size = 16,
                       .width = 6,
                       .decay = 0.99,
                       .kmeans_iterations = 50,
                       .weigh_start = false},
          .gradient_per_stage = true};
}

struct HostedQuantizer {
  explicit HostedQuantizer(const QuantizerSettings& settings)
      : quantizer(host.scope() / "quantizer" / "vq", settings) {}

  /// One training call with the first codebook.
  Quantized learn(const Tensor& latent) { return quantizer.quantize(latent, 1, &random); }
  [[nodiscard]] Tensor buffer(const std::string& name) const {
    return host.state().at("quantizer.vq.layers.0._codebook." + name);
  }

  LayerHost host;
  ResidualQuantizer quantizer;
  Random random{1};
};

/// As many codes as the published model has, with the 300 rows of a small batch.
QuantizerSettings sparse_quantizer(double revive_below) {
  return {.codebooks = 1,
          .codebook = {.size = 1024,
                       .width = 4,
                       .decay = 0.95,
                       .kmeans_iterations = 5,
                       .revive_below = revive_below}};
}

TEST(ResidualQuantizer, MatchesTheReferenceInTraining) {
  const Vectors vectors("encodec/rvq");
  HostedQuantizer hosted(reference_quantizer(4));
  vectors.load("w.", hosted.host);
  const Quantized result = hosted.quantizer.quantize(vectors["in.z"], 3, &hosted.random);
  EXPECT_MATCHES(result.latent, vectors["out.quantized"], 1e-5);
  EXPECT_MATCHES(result.codes, vectors["out.codes"], 0);
  EXPECT_MATCHES(result.commitment, vectors["out.l_w"], 1e-5);
  EXPECT_MATCHES(hosted.host.state(), vectors.under("after."), 1e-5);
}

TEST(ResidualQuantizer, MatchesEachUpstreamsGradients) {
  const Vectors vectors("encodec/rvq");
  for (const std::string prefix : {"dz.", "dz.official.", "dz.audiocraft."}) {
    SCOPED_TRACE(prefix);
    QuantizerSettings settings = reference_quantizer(4);
    settings.gradient_per_stage = prefix == "dz.";
    settings.commit_first_stage_only = prefix == "dz.official.";
    HostedQuantizer hosted(settings);
    vectors.load("w.", hosted.host);
    const Tensor latent = vectors.variable("in.z");
    const Quantized result = hosted.quantizer.quantize(latent, 3, &hosted.random);
    EXPECT_MATCHES(gradient_of((result.latent * vectors["in.dq"]).sum(), latent),
                   vectors[prefix + "output"], 1e-5);
    EXPECT_MATCHES(gradient_of(result.commitment, latent), vectors[prefix + "l_w"], 1e-5);
  }
}

TEST(ResidualQuantizer, MatchesTheReferenceKMeans) {
  const Vectors vectors("encodec/rvq");
  HostedQuantizer hosted(reference_quantizer(2));
  move_to_test_device(hosted.host);
  Tensor rows = vectors["in.kmeans_z"].transpose(1, 2).flatten(0, 1);
  for (const int stage : {0, 1}) {
    Codebook& codebook = hosted.quantizer.codebook(stage);
    codebook.start(rows, vectors["in.kmeans_rows"][stage]);
    rows = rows - codebook.entries(codebook.nearest(rows));
  }
  const Quantized result = hosted.quantizer.quantize(vectors["in.kmeans_z"], 2, &hosted.random);
  EXPECT_MATCHES(result.latent, vectors["kmeans.quantized"], 1e-5);
  EXPECT_MATCHES(result.codes, vectors["kmeans.codes"], 0);
  EXPECT_MATCHES(result.commitment, vectors["kmeans.l_w"], 1e-5);
  EXPECT_MATCHES(hosted.host.state(), vectors.under("kmeans.after."), 1e-5);
}

TEST(ResidualQuantizer, WeighedStartKeepsTheCentersOfKMeans) {
  const Tensor latent = Random(2).normal({4, 6, 400}) + 3;
  const auto entry_level = [&](bool weigh_start) {
    QuantizerSettings settings = reference_quantizer(1);
    settings.codebook.weigh_start = weigh_start;
    HostedQuantizer hosted(settings);
    hosted.learn(latent);
    return hosted.buffer("embed").mean().item<double>();
  };
  EXPECT_NEAR(entry_level(true), 3, 0.1);
  EXPECT_LT(entry_level(false), 0.1);
}

TEST(ResidualQuantizer, StartsAgainWhenItsBuffersArePutBack) {
  HostedQuantizer hosted(reference_quantizer(1));
  const Tensor latent = Random(2).normal({1, 6, 16});
  hosted.learn(latent);
  hosted.learn(latent);
  for (const auto& [name, tensor] : hosted.host.state()) tensor.copy_(at::zeros_like(tensor));
  EXPECT_MATCHES(hosted.learn(latent).latent, latent, 1e-6);
  EXPECT_EQ(hosted.buffer("inited").item<float>(), 1);
}

TEST(ResidualQuantizer, RevivalBringsACollapsedCodebookBackIntoUse) {
  const auto usage_after_a_shift = [](double revive_below) {
    HostedQuantizer hosted(sparse_quantizer(revive_below));
    Random data(2);
    hosted.learn(data.normal({4, 4, 75}) * 0.01 + 10);
    for (int step = 0; step < 80; ++step) hosted.learn(data.normal({4, 4, 75}) - 10);
    const Tensor codes = hosted.quantizer.quantize(data.normal({1, 4, 8000}) - 10, 1).codes;
    return code_spread(codes, 1024).usage.item<double>();
  };
  EXPECT_LT(usage_after_a_shift(0), 0.1);
  EXPECT_GT(usage_after_a_shift(0.2), 0.9);
}

TEST(ResidualQuantizer, RevivalLeavesHealthyEntriesAloneInSmallBatches) {
  HostedQuantizer hosted(sparse_quantizer(0.2));
  Random data(2);
  for (int step = 0; step < 60; ++step) hosted.learn(data.normal({4, 4, 75}));
  const Tensor before = hosted.buffer("embed").clone();
  hosted.learn(data.normal({4, 4, 75}));
  const Tensor jumped = (hosted.buffer("embed") - before).square().sum(1) > 0.25;
  EXPECT_LT(jumped.sum().item<std::int64_t>(), 20);
}

TEST(ResidualQuantizer, RevivesOneEntryForEachRowAndKeepsIt) {
  HostedQuantizer hosted(sparse_quantizer(0.2));
  hosted.learn(at::zeros({1, 4, 1}));
  const Tensor latent = Random(2).normal({1, 4, 30});
  hosted.learn(latent);
  hosted.learn(at::zeros({1, 4, 1}));
  EXPECT_MATCHES(hosted.quantizer.quantize(latent, 1).latent, latent, 1e-2);
  const Tensor filled = hosted.buffer("embed").abs().sum(1) > 0;
  EXPECT_EQ(filled.sum().item<std::int64_t>(), 31);  // The first entry moved towards the rows.
}

TEST(CodeSpread, AveragesUsageAndPerplexityOverTheStages) {
  const CodeSpread spread =
      code_spread(at::tensor({0, 1, 2, 3, 5, 5, 5, 5}, at::kLong).view({1, 2, 4}), 8);
  EXPECT_FLOAT_EQ(spread.usage.item<float>(), (4 + 1) / 16.0);
  EXPECT_FLOAT_EQ(spread.perplexity.item<float>(), (4 + 1) / 2.0);
}

TEST(ResidualQuantizer, LearnsNothingFromPadding) {
  const Tensor latent = Random(5).normal({2, 4, 30});
  const auto learn = [](const Tensor& frames, const Lengths& lengths) {
    LayerHost host;
    ResidualQuantizer quantizer(
        host.scope(),
        {.codebooks = 2,
         .codebook = {
             .size = 8, .width = 4, .decay = 0.5, .kmeans_iterations = 3, .revive_below = 0.9}});
    Random random(1);
    quantizer.quantize(frames, 2, &random, lengths);
    const Tensor commitment = quantizer.quantize(frames, 2, &random, lengths).commitment;
    TensorMap results = host.state();
    results["commitment"] = commitment;
    return results;
  };
  const TensorMap padded =
      learn(at::constant_pad_nd(latent, {0, 20}, 9), Lengths::of_items({30, 30}, 3));
  for (const auto& [name, expected] : learn(latent, {}))
    EXPECT_TRUE(at::allclose(padded.at(name), expected, 1e-5, 1e-6)) << name;
}

}  // namespace
}  // namespace flowrun::test
