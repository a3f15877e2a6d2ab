#include "runtime/random.h"

#include <ATen/ATen.h>
#include <ATen/core/PhiloxRNGEngine.h>
#include <gmock/gmock.h>

#include <numbers>
#include <set>

#include "runtime/threading.h"
#include "tests/support/device.h"

namespace flowrun::test {
namespace {

TEST(Random, DependsOnAllSixtyFourSeedBits) {
  EXPECT_NE(Random(1).bits(), Random(1 + (std::uint64_t{1} << 40U)).bits());
}

TEST(Random, ChildrenIgnoreTheParentsDraws) {
  Random parent(7);
  const std::uint64_t before = parent.at("node").at(3).bits();
  parent.bits();
  EXPECT_EQ(parent.at("node").at(3).bits(), before);
  EXPECT_NE(parent.at("node").at(4).bits(), before);
  EXPECT_NE(parent.at("other").at(3).bits(), before);
}

TEST(Random, RowsDoNotDependOnTheBatchSize) {
  EXPECT_TRUE(Random(1).normal({2, 5}).equal(Random(1).normal({7, 5}).narrow(0, 0, 2)));
}

TEST(Random, TensorsFollowLibTorchsPhiloxOnAnyDeviceAndThreads) {
  constexpr std::int64_t size = 40'003;
  const std::uint64_t key = Random(9).bits();
  std::vector<double> normal;
  std::vector<float> uniform;
  for (const int row : {0, 1}) {
    at::Philox4_32 engine(key, row);
    std::vector<double> units(size + 1);
    for (double& unit : units) unit = (engine() >> 8U) * 0x1p-24;
    for (std::int64_t i = 0; i < size; ++i) {
      const double radius = std::sqrt(-2 * std::log(1 - units[i / 2 * 2]));
      const double angle = 2 * std::numbers::pi * units[(i / 2 * 2) + 1];
      normal.push_back(radius * (i % 2 == 0 ? std::cos(angle) : std::sin(angle)));
      uniform.push_back(static_cast<float>(-1 + (3.5 * units[i])));
    }
  }
  const Tensor drawn = Random(9).normal({2, size}, test_device());
  EXPECT_EQ(drawn.device(), test_device());
  EXPECT_LT((drawn.cpu().flatten() - at::tensor(normal, at::kDouble)).abs().max().item<double>(),
            1e-6);
  EXPECT_TRUE(Random(9)
                  .uniform({2, size}, -1, 2.5, test_device())
                  .cpu()
                  .flatten()
                  .equal(at::tensor(uniform)));
  const SingleThreadGuard one_thread;
  EXPECT_TRUE(Random(9).normal({2, size}).equal(drawn.cpu()));
}

TEST(Random, HasTheRightMoments) {
  Random random(2);
  const Tensor normal = random.normal({100, 1001});
  EXPECT_NEAR(normal.mean().item<double>(), 0, 0.01);
  EXPECT_NEAR(normal.std().item<double>(), 1, 0.01);
  const Tensor uniform = random.uniform({100, 1000}, -1, 3);
  EXPECT_NEAR(uniform.mean().item<double>(), 1, 0.02);
  EXPECT_GE(uniform.min().item<double>(), -1);
  EXPECT_LE(uniform.max().item<double>(), 3);
}

TEST(Random, ShufflesEverySize) {
  for (const std::int64_t size : {1, 2, 3, 16, 17, 1000}) {
    std::set<std::int64_t> seen;
    std::int64_t unmoved = 0;
    for (std::int64_t index = 0; index < size; ++index) {
      const std::int64_t place = Random(size).shuffled(index, size);
      seen.insert(place);
      unmoved += place == index ? 1 : 0;
    }
    EXPECT_EQ(std::ssize(seen), size);
    EXPECT_EQ(*seen.rbegin(), size - 1);
    EXPECT_LT(unmoved, 6);
  }
}

}  // namespace
}  // namespace flowrun::test
