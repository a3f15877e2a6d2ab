#include "runtime/random.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <set>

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
