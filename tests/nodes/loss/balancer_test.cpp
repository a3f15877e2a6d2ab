#include <ATen/ATen.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/support/device.h"
#include "tests/support/direct_calls.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

Literal::Table two_weights() { return {{"weights", Literal::Table{{"a", 1}, {"b", 3}}}}; }

/// One item of one number.
Tensor balanced_at(float value) {
  return at::full({1, 1}, value, test_device()).requires_grad_(true);
}

TEST(Balancer, MatchesTheReference) {
  const Vectors vectors("encodec/balancer");
  DirectNode balancer(
      "balancer",
      {{"weights", Literal::Table{{"l_t", 0.1}, {"l_f", 1}, {"l_g", 3}, {"l_feat", 3}}}});
  for (int call = 0; call < 3; ++call) {
    const Tensor target = at::zeros({3, 2, 20}, test_device()).requires_grad_(true);
    std::vector<NamedValue> inputs = {{"at", target}};
    for (const auto& [name, gradient] : vectors.under(fmt::format("in.g.{}.", call))) {
      inputs.push_back({"terms." + name, (target * gradient).sum()});
    }
    PortValues result = balancer.run(inputs);
    EXPECT_MATCHES(result["norms"].tensor(), vectors[fmt::format("out.avg_norm.{}", call)], 2e-6);
    EXPECT_MATCHES(gradient_of(result["loss"].tensor(), target),
                   vectors[fmt::format("out.dy.{}", call)], 2e-6);
  }
}

TEST(Balancer, HasTheValueOfTheWeightedSumWithOrWithoutGradients) {
  for (const bool gradients : {true, false}) {
    const Tensor target = balanced_at(2).requires_grad_(gradients);
    PortValues result = DirectNode("balancer", two_weights())
                            .run({{"at", target}, {"terms.a", target * 100}, {"terms.b", -target}});
    EXPECT_EQ(result["loss"].number(), 200 - 6);
    EXPECT_EQ(result["norms"].tensor()[0].item<double>(), gradients ? 100 : 0);
  }
}

TEST(Balancer, LeavesOutATermThatIsAbsentOrConstant) {
  DirectNode balancer("balancer", two_weights());
  const Tensor target = balanced_at(2);
  const auto gradient = [&](const Value& b) {
    PortValues result = balancer.run({{"at", target}, {"terms.a", target * 100}, {"terms.b", b}});
    return gradient_of(result["loss"].tensor(), target).item<double>();
  };
  EXPECT_NEAR(gradient({}), 1, 1e-6);
  EXPECT_NEAR(gradient(0.0), 1, 1e-6);
  EXPECT_EQ(balancer.node().state().at("b.count").item<double>(), 0);
  EXPECT_NEAR(gradient(target * -7), 0.25 - 0.75, 1e-6);
}

TEST(Balancer, IsFiniteWhenAGradientIsZero) {
  const Tensor target = balanced_at(0);
  PortValues result =
      DirectNode("balancer", two_weights()).run({{"at", target}, {"terms.a", target.square()}});
  EXPECT_EQ(gradient_of(result["loss"].tensor(), target).item<double>(), 0);
}

TEST(Balancer, KeepsTheTapeOnlyForALaterNode) {
  const Tensor target = balanced_at(2);
  const auto balance = [&](bool retains_tape) {
    Tensor shared = target.square();
    DirectNode("balancer", two_weights(), {.retains_tape = retains_tape})
        .run({{"at", target}, {"terms.a", shared + 1}, {"terms.b", shared + 2}});
    return shared;
  };
  EXPECT_EQ(gradient_of(balance(true), target).item<double>(), 4);
  EXPECT_THROW(gradient_of(balance(false), target), c10::Error);
}

TEST(Balancer, ForgetsAStepThatIsUndone) {
  DirectNode balancer("balancer", two_weights());
  const Tensor target = balanced_at(-1);
  balancer.run({{"at", target}, {"terms.a", target.sqrt()}});
  balancer.session().undo().undo();
  for (const auto& [name, tensor] : balancer.node().state())
    EXPECT_EQ(tensor.item<double>(), 0) << name;
}

TEST(Balancer, RefusesTermsThatItCannotBalance) {
  using testing::HasSubstr;
  DirectNode balancer("balancer", two_weights());
  const Tensor target = balanced_at(1);
  EXPECT_INPUT_ERROR(balancer.run({{"at", target}, {"terms.a", balanced_at(1) * 2}}),
                     "not computed from 'at'");
  EXPECT_INPUT_ERROR(balancer.run({{"at", target}, {"terms.a", target.repeat({2, 1})}}),
                     "not one number");

  EXPECT_EQ(reported_errors("balancer", two_weights(), {"at", "terms.b", "terms.a"}), "");
  EXPECT_EQ(reported_errors("balancer", two_weights(), {"at", "terms.a", "terms.c"}),
            "the weight 'b' has no term\nthe term 'c' has no weight\n");
  EXPECT_THAT(reported_errors("balancer", {{"weights", Literal::Table{{"a", 0}}}}, {"terms.a"}),
              HasSubstr("no weight is above 0"));
}

}  // namespace
}  // namespace flowrun::test
