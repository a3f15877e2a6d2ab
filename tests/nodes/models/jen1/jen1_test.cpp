#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "tests/support/direct_calls.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

class Jen1Unet : public testing::Test {
 protected:
  using List = Literal::List;

  void SetUp() override { Vectors("jen1/weights").load("", unet.model()); }

  PortValues pass(std::vector<NamedValue> inputs) {
    // Of two inputs with one name, the first counts.
    inputs.insert(inputs.end(), {{"x", x},
                                 {"t", vectors["in.t"]},
                                 {"context", context},
                                 {"tokens", tokens},
                                 {"mask", vectors["in.embedding_mask"]}});
    return unet.call("forward", std::move(inputs));
  }

  static Tensor guided(PortValues both, double scale, double rescale) {
    return DirectNode("guide", {{"scale", scale}, {"rescale", rescale}})
        .run({{"conditional", both["y"]}, {"unconditional", both["null"]}})["value"]
        .tensor();
  }

  const Vectors vectors{"jen1/unet"};
  Tensor x = vectors.variable("in.x");
  Tensor context = vectors.variable("in.context");
  Tensor tokens = vectors.variable("in.embedding");
  DirectModel unet{"jen1_unet",
                   {{"latent", 4},
                    {"context", 5},
                    {"width", 8},
                    {"multipliers", List{1, 1, 2, 4}},
                    {"factors", List{1, 4, 2}},
                    {"blocks", List{1, 2, 1}},
                    {"attentions", List{0, 0, 1}},
                    {"groups", 2},
                    {"heads", 4},
                    {"text_width", 12},
                    {"text_length", 6}}};
};

TEST_F(Jen1Unet, MatchesInBothModes) {
  for (const std::string mode : {"bidirectional", "causal"}) {
    SCOPED_TRACE(mode);
    const Tensor y = pass({{"causal", mode == "causal"}})["y"].tensor();
    EXPECT_MATCHES(y, vectors[mode + ".out"], 2e-4);
    const Tensor sum = (y * vectors["in.cotangent"]).sum();
    EXPECT_MATCHES(gradient_of(sum, x), vectors[mode + ".grad_in.x"], 5e-4);
    EXPECT_MATCHES(gradient_of(sum, context), vectors[mode + ".grad_in.context"], 5e-4);
    EXPECT_MATCHES(gradient_of(sum, tokens), vectors[mode + ".grad_in.embedding"], 5e-4);
    const TensorMap gradients = unet.gradients(sum);
    EXPECT_MATCHES(gradients, vectors.under(mode + ".grad."), 5e-4);
    EXPECT_TRUE(norms_match(gradients, vectors[mode + ".grad_norms"]));
  }
}

TEST_F(Jen1Unet, GuidanceMatches) {
  EXPECT_MATCHES(pass({{"drop", true}})["y"].tensor(), vectors["guidance.null"], 2e-4);
  const PortValues both = pass({{"with_null", true}});
  EXPECT_MATCHES(guided(both, 2, 0), vectors["guidance.s2"], 2e-4);
  EXPECT_MATCHES(guided(both, 2, 0.7), vectors["guidance.s2_rescale"], 2e-4);
  EXPECT_MATCHES(
      guided(pass({{"with_null", true}, {"causal", true}, {"drop", vectors["in.drop"]}}), 0.8, 0.7),
      vectors["guidance.s08_rescale_drop_causal"], 2e-4);
}

TEST_F(Jen1Unet, InCausalModeTheFutureNeverChangesThePast) {
  const at::NoGradGuard no_grad;
  const Tensor before = pass({{"causal", true}})["y"].tensor();
  for (std::int64_t frame = 1; frame < x.size(-1); ++frame) {
    const auto changed = [&](const Tensor& signal) {
      const Tensor other = signal.clone();
      other.slice(-1, frame).mul_(-30).add_(7);
      return other;
    };
    const Tensor after =
        pass({{"causal", true}, {"x", changed(x)}, {"context", changed(context)}})["y"].tensor();
    EXPECT_TRUE(at::equal(after.slice(-1, 0, frame), before.slice(-1, 0, frame))) << frame;
    EXPECT_FALSE(at::equal(after.select(-1, frame), before.select(-1, frame))) << frame;
  }
}

TEST_F(Jen1Unet, TakesAnyLengthAndNamesWhatDoesNotFit) {
  for (const std::int64_t frames : {1, 2, 7, 8, 9}) {
    for (const bool causal : {false, true}) {
      const Tensor part = x.slice(-1, 0, frames);
      EXPECT_EQ(
          pass({{"x", part}, {"context", context.slice(-1, 0, frames)}, {"causal", causal}})["y"]
              .tensor()
              .sizes(),
          part.sizes());
    }
  }
  EXPECT_INPUT_ERROR(pass({{"x", context}}), "'x' must have the shape [any, 4, any]");
  EXPECT_INPUT_ERROR(pass({{"tokens", at::cat({tokens, tokens}, 1)}}), "its text_length is 6");
  EXPECT_THAT(reported_errors("jen1_unet", {{"factors", List{1, 2}}}),
              testing::HasSubstr("make 9 levels"));
  EXPECT_THAT(reported_errors("jen1_unet", {{"width", 24}}), testing::HasSubstr("32 groups"));
}

TEST(Jen1, TheDefaultUnetHasThePublishedSize) {
  const DirectModel unet("jen1_unet", {});
  EXPECT_EQ(unet.count(ModelTensor::Role::parameter), 296'543'106);
  EXPECT_EQ(unet.count(ModelTensor::Role::parameter, "downsamples"), 99'865'600);
  EXPECT_EQ(unet.model().tensors().size(), 979);
}

TEST(Jen1, ConditionersMatch) {
  const Vectors vectors("jen1/masks_conditioners");
  const auto tokens = [&](const char* type, const std::string& key, const Literal::Table& options,
                          std::vector<NamedValue> inputs) {
    DirectModel conditioner(type, options);
    vectors.load("conditioners." + key + ".", conditioner.model());
    return conditioner.call("forward", std::move(inputs))["tokens"].tensor();
  };
  EXPECT_MATCHES(tokens("text_conditioner", "prompt", {{"input_width", 10}, {"width", 12}},
                        {{"states", vectors["text.in.hidden"]}, {"mask", vectors["text.in.mask"]}}),
                 vectors["text.out"], 1e-5);
  EXPECT_MATCHES(tokens("int_conditioner", "seconds_start", {{"width", 4}, {"min", 2}, {"max", 9}},
                        {{"value", vectors["int.in"]}}),
                 vectors["int.out"], 1e-5);
  EXPECT_MATCHES(tokens("number_conditioner", "seconds_total", {{"width", 4}},
                        {{"value", vectors["number.in"]}}),
                 vectors["number.out"], 1e-5);
}

}  // namespace
}  // namespace flowrun::test
