#include "runtime/ranks/gradient_exchange.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "runtime/ranks.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

/// The first of two ranks that always have the same numbers.
class Twin : public Ranks {
 public:
  Twin() : Ranks({.rank = 0, .size = 2}) {}
  [[nodiscard]] bool grouped() const override { return true; }
  void all_reduce(const Tensor& tensor) override {
    events.emplace_back("sum");
    tensor.mul_(2);
  }
  std::function<void()> start_all_reduce(const Tensor& tensor) override {
    events.emplace_back("bucket");
    return [tensor] { tensor.mul_(2); };
  }

  std::vector<std::string> events;
};

class Buckets : public testing::Test {
 protected:
  /// Three layers and an unused weight, each in a bucket of its own.
  std::vector<std::string> backward_events(bool sums_after_first_layer) {
    std::vector<Tensor> weights;
    for (const float value : {2.F, 3.F, 5.F, 7.F})
      weights.push_back(at::full({1}, value).requires_grad_(true));
    Tensor first = weights[0] * 1;
    first.register_hook([&](const Tensor&) { ranks.events.emplace_back("first layer"); });
    const Tensor loss =
        ((sums_after_first_layer ? share.mean(first) : first) * weights[1] * weights[2]).sum();
    ranks.events.clear();
    GradientExchange exchange(weights, {}, share, /*bucket_bytes=*/1);
    exchange.during(
        [&] {
          return torch::autograd::grad({loss}, weights, {}, false, false, /*allow_unused=*/true);
        },
        loss, share.weight());
    exchange.send_rest(loss.detach());
    const GradientExchange::Sums sums = exchange.finish();
    EXPECT_MATCHES(at::cat(sums.gradients), at::tensor({15.F, 10.F, 6.F, 0.F}), 0);
    EXPECT_MATCHES(sums.used, at::tensor({2.F, 2.F, 2.F, 0.F}), 0);
    EXPECT_EQ(sums.loss.item<float>(), 30);
    return ranks.events;
  }

  Twin ranks;
  BatchShare share{ranks, {0, 1}};
};

TEST_F(Buckets, LeaveWhileTheBackwardPassGoesOn) {
  EXPECT_THAT(backward_events(false),
              testing::ElementsAre("bucket", "bucket", "bucket", "first layer", "bucket"));
}

TEST_F(Buckets, WaitForThePassesOwnExchanges) {
  EXPECT_THAT(backward_events(true),
              testing::ElementsAre("sum", "first layer", "bucket", "bucket", "bucket", "bucket"));
}

}  // namespace

}  // namespace flowrun::test
