#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "tests/support/direct_calls.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

constexpr double metrics_tolerance = 1e-4;

/// What a reducer yields after the frames came in unequal batches.
PortValues reduced(const std::string& type, const Literal::Table& options, const Tensor& real,
                   const Tensor& fake) {
  DirectNode node(type, options);
  node.start();
  node.run({{"real", real.slice(0, 0, 7)}, {"fake", fake.slice(0, 0, 50)}});
  node.run({{"real", real.slice(0, 7)}, {"fake", fake.slice(0, 50)}});
  return node.finish();
}

TEST(FrameMetrics, MatchTheReference) {
  const Vectors vectors("asgan/metrics");
  const Tensor real = vectors["in.real"];
  const Tensor fake = vectors["in.fake"];
  const std::vector<NamedValue> both = {{"real", real}, {"fake", fake}};
  PortValues kl = reduced("histogram_kl", {{"range", Literal::List{-1.2, 1.2}}}, real, fake);
  PortValues nearest =
      DirectNode("nearest_frames", {{"pick", "first"}, {"neighbours", 99}}).run(both);
  PortValues drift = DirectNode("frame_drift", {{"pick", "first"}}).run(both);
  // Upstream takes a frame for one of its own 100 neighbours, and counts one of the others too few.
  const auto as_upstream_counts = [](const Value& share) {
    return (share.tensor() * 99 - 1) / 100;
  };
  const TensorMap results = {
      {"fad", reduced("frechet", {}, real, fake)["distance"].tensor()},
      {"approx_kl", kl["divergence"].tensor() / 200},
      {"fake_nearest", nearest["from_fake"].tensor()},
      {"real_nearest", nearest["from_real"].tensor()},
      {"fake_closest_to_real_perc", as_upstream_counts(nearest["fake_share"])},
      {"real_closest_to_fake_perc", as_upstream_counts(nearest["real_share"])},
      {"dist_loss", drift["distances"].tensor()},
      {"mean_drift", drift["means"].tensor()},
      {"var_drift", drift["deviations"].tensor()}};
  EXPECT_MATCHES(results, vectors.under("out."), metrics_tolerance);
  EXPECT_MATCHES(kl["real_counts"].tensor(), vectors["mid.real_counts"], 0);
  EXPECT_MATCHES(kl["fake_counts"].tensor(), vectors["mid.fake_counts"], 0);
  // From a single point, the distance is the squared way to the mean plus the trace.
  EXPECT_MATCHES(reduced("frechet", {}, real, at::zeros_like(fake))["distance"].tensor(),
                 vectors["mid.real_mean"].square().sum() + vectors["mid.real_cov"].trace(),
                 metrics_tolerance);
}

TEST(FrameMetrics, TheFrechetDistanceSkipsPaddingAndTakesSingularData) {
  Tensor frames = Random(1).normal({2, 3, 10});
  const Tensor padded = at::constant_pad_nd(frames, {0, 0, 0, 4}, 99);
  DirectNode node("frechet", {});
  node.start();
  node.run({{"real", padded}, {"lengths", at::tensor({3, 3})}, {"fake", frames + 2}});
  EXPECT_NEAR(node.finish()["distance"].number(), 10 * 2 * 2, 1e-3);
  EXPECT_INPUT_ERROR(node.run({{"real", frames}, {"fake", frames.transpose(1, 2)}}),
                     "equally many");
}

TEST(FrameMetrics, AnExactCountOfNeighboursIsHalfForOneDistribution) {
  Random random(2);
  const Tensor real = random.normal({400, 5});
  DirectNode node("nearest_frames", {{"neighbours", 4}});
  EXPECT_NEAR(node.run({{"real", real}, {"fake", random.normal({400, 5})}})["fake_share"].number(),
              0.5, 0.04);
  EXPECT_EQ(node.run({{"real", real + 50}, {"fake", real - 50}})["fake_share"].number(), 0);
}

}  // namespace
}  // namespace flowrun::test
