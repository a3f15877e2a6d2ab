#include <gmock/gmock.h>

#include "core/diagnostic.h"
#include "runtime/ranks.h"
#include "runtime/registry.h"

namespace flowrun::test {
namespace {

/// The first of two ranks, whose partner always adds 10.
class FirstOfTwo : public Ranks {
 public:
  FirstOfTwo() : Ranks({.rank = 0, .size = 2}) {}
  [[nodiscard]] bool grouped() const override { return true; }
  void all_reduce(const Tensor& tensor) override { tensor.add_(10); }
};

TEST(SpreadOverRanks, DecidesWhatBecomesOfANumber) {
  FirstOfTwo ranks;
  const BatchShare share(ranks, {0, 1});
  const auto after = [&](Spread spread) {
    return apply_spread(at::scalar_tensor(4.0), spread, share).number();
  };
  EXPECT_EQ(after(Spread::sum), 14);
  EXPECT_EQ(after(Spread::mean), 12);
  EXPECT_EQ(after(Spread::replicated), 4);
  EXPECT_THROW(after(Spread::undeclared), InputError);
}

TEST(SpreadOverRanks, TellsCountsFromItems) {
  FirstOfTwo ranks;
  const BatchShare share(ranks, {0, 1});
  const Value votes = at::tensor({1, 2}, at::kLong);
  EXPECT_TRUE(apply_spread(votes, Spread::items, share).holds_items());
  EXPECT_FALSE(apply_spread(votes, Spread::sum, share).holds_items());
  EXPECT_TRUE(
      apply_spread(votes, Spread::sum, share).tensor().equal(at::tensor({11, 12}, at::kLong)));
}

TEST(SpreadOverRanks, MustBeDeclaredForATypeToBeRegistered) {
  Registry registry;
  EXPECT_THROW(registry.add(NodeSpec{.type = "node", .outputs = {{"loss", ""}}}, {}),
               std::logic_error);
  EXPECT_THROW(
      registry.add(ModelSpec{.type = "model", .methods = {{"forward", "", {}, {{"y", ""}}}}}, {}),
      std::logic_error);
  registry.add(NodeSpec{.type = "node", .outputs = batch_means({{"loss", ""}})}, {});
  EXPECT_TRUE(registry.catalog.nodes.contains("node"));
}

}  // namespace

}  // namespace flowrun::test
