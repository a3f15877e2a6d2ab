#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/direct_calls.h"
#include "tests/support/run_graph.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

using testing::HasSubstr;

PortValues class_score(const std::string& type, const Literal::Table& options, const Tensor& logits,
                       const Value& target) {
  return DirectNode(type, options).run({{"logits", logits}, {"target", target}});
}

TEST(CrossEntropy, IsTheMeanNegativeLogProbabilityOfItemsOrFrames) {
  const Tensor logits = Random(1).normal({2, 4, 3}).requires_grad_();
  const Tensor target = at::tensor({0, 3, 1, 2, 2, 0}).view({2, 3});
  const Tensor surprise = -logits.log_softmax(1);
  const Tensor plain = surprise.gather(1, target.to(at::kLong).unsqueeze(1)).mean();
  const Tensor loss = class_score("cross_entropy", {}, logits, target).at("loss").tensor();
  EXPECT_MATCHES(loss, plain, 1e-6);
  EXPECT_MATCHES(gradient_of(loss, logits), gradient_of(plain, logits), 1e-5);
  EXPECT_MATCHES(
      class_score("cross_entropy", {{"smoothing", 0.2}}, logits, target).at("loss").tensor(),
      0.8 * plain + 0.2 * surprise.mean(), 1e-6);
}

TEST(Accuracy, CountsTiesAndNansAsWrong) {
  const Tensor logits =
      at::tensor({3.F, 1.F, 2.F, 3.F, 1.F, 2.F, 1.F, 1.F, 1.F, NAN, NAN, NAN}).view({4, 3});
  const Tensor target = at::tensor({0, 2, 0, 0});
  const PortValues best = class_score("accuracy", {}, logits, target);
  EXPECT_MATCHES(best.at("value").tensor(), at::tensor({1.F, 0.F, 0.F, 0.F}), 0);
  EXPECT_EQ(best.at("predicted").tensor()[1].item<int>(), 0);
  EXPECT_MATCHES(class_score("accuracy", {{"top", 2}}, logits, target).at("value").tensor(),
                 at::tensor({1.F, 1.F, 0.F, 0.F}), 0);
}

TEST(ClassScores, RefuseTargetsThatAreNoClasses) {
  const Tensor logits = at::zeros({2, 3});
  for (const char* type : {"cross_entropy", "accuracy"}) {
    EXPECT_INPUT_ERROR(class_score(type, {}, logits, at::tensor({0, 3})),
                       "a target is 3, but the logits have the classes 0 to 2");
    EXPECT_INPUT_ERROR(class_score(type, {}, logits, at::tensor({-100, 0})), "a target is -100");
    EXPECT_INPUT_ERROR(class_score(type, {}, logits, at::tensor({0.5, 1.0})), "a target is 0.5");
    EXPECT_INPUT_ERROR(class_score(type, {}, logits, at::tensor({0, 1, 2})), "shape of the logits");
    EXPECT_INPUT_ERROR(class_score(type, {}, logits, Value::List{"cat", "dog"}), "class_index");
  }
}

TEST(ClassScores, MeansOverAFlowCountAShortLastBatchByItsItems) {
  TempFolder folder;
  // Four items of class 0, then one of class 1, under logits that always say [1, 0].
  const Outcome outcome = run_graph_text(folder, R"toml(
    flow.f.outputs = "means"
    [f]
    item = { type = "numbers", size = 5 }
    data = { type = "batch", in = "at(item, 0) // 4", size = 4 }
    logits = { type = "expr", in = "stack([ones([data.size]), zeros([data.size])], 1)" }
    loss = { type = "cross_entropy", in = { logits = "logits", target = "data.value" } }
    right = { type = "accuracy", in = { logits = "logits", target = "data.value" } }
    means = { type = "mean", in = { loss = "loss", accuracy = "right" } }
    )toml");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("accuracy = 0.8\n"));
  EXPECT_THAT(outcome.out, HasSubstr("loss = 0.51326"));  // log(1 + 1 / e) + 1 / 5
}

TEST(ClassIndex, NumbersLabelsByTheirPlaceAndTakesOthersForBadFiles) {
  DirectNode node("class_index", {{"classes", Literal::List{"music", "speech", 7}}});
  EXPECT_EQ(node.run({{"label", "speech"}}).at("index").integer(), 1);
  EXPECT_EQ(node.run({{"label", "7"}}).at("index").integer(), 2);
  EXPECT_EQ(node.run({{"label", 7}}).at("index").integer(), 2);
  const auto misspelt = [&] { node.run({{"label", "speach"}}); };
  EXPECT_THAT(misspelt, testing::ThrowsMessage<BadItem>(HasSubstr("did you mean 'speech'?")));
  EXPECT_THAT(reported_errors("class_index", {{"classes", 10}}), HasSubstr("no list of classes"));
  EXPECT_THAT(reported_errors("class_index", {{"classes", Literal::List{1, "1"}}}),
              HasSubstr("twice"));
}

}  // namespace
}  // namespace flowrun::test
