#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "nodes/loss/losses.h"
#include "tests/support/device.h"
#include "tests/support/direct_calls.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

using List = Literal::List;

Tensor compare_with(const std::string& type, const Value& real, const Value& fake,
                    const Literal::Table& options = {}) {
  return DirectNode(type, options).run({{"real", real}, {"fake", fake}})["loss"].tensor();
}

Value judge_logits(const std::vector<NamedValue>& logits, const Literal::Table& options = {}) {
  GraphNode planned;
  for (const NamedValue& input : logits) planned.wires.push_back({.port = input.name});
  return DirectNode("adversarial_loss", options, planned).run(logits)["loss"];
}

class Losses : public testing::Test {
 protected:
  Losses() { vectors.load("wd.", critic.model()); }

  /// The five losses of EnCodec, by their names in the reference.
  TensorMap all_losses(const Tensor& real, const Tensor& fake) {
    PortValues on_real = critic.call("forward", {{"audio", real}});
    PortValues on_fake = critic.call("forward", {{"audio", fake}});
    return {
        {"l_t", compare_with("waveform_loss", real, fake)},
        {"l_f", compare_with("mel_loss", Value(real, {.rate = 24000}), fake)},
        {"l_g", judge_logits({{"as_real", on_fake["logits"]}}, {{"scale", 1.0 / 3}}).tensor()},
        {"l_feat", compare_with("feature_loss", on_real["features"], on_fake["features"])},
        {"l_d",
         judge_logits({{"as_real", on_real["logits"]}, {"as_fake", on_fake["logits"]}}).tensor()}};
  }

  Vectors vectors{"encodec/losses"};
  DirectModel critic{"ms_stft_discriminator", {{"filters", 4}, {"n_ffts", List{64, 128, 32}}}};
};

TEST_F(Losses, MatchTheReference) {
  const Tensor fake = vectors.variable("in.y");
  const TensorMap losses = all_losses(vectors["in.x"], fake);
  EXPECT_MATCHES(losses, vectors.under("loss."), 1e-5);
  for (const auto& [name, loss] : losses) {
    EXPECT_MATCHES(gradient_of(loss, fake), vectors["dy." + name], 2e-4) << name;
  }
  EXPECT_MATCHES(critic.gradients(losses.at("l_d")), vectors.under("grad."), 2e-4);
}

TEST_F(Losses, MatchTheReferenceAtEachMelScale) {
  std::vector<Tensor> terms;
  for (std::int64_t window = 32; window <= 2048; window *= 2) {
    const MelScale scale{.window = window, .mels = 64, .floor = 1e-5};
    const Tensor difference =
        log_mel_power(vectors["in.x"], 24000, scale) - log_mel_power(vectors["in.y"], 24000, scale);
    terms.push_back(at::stack({mean_absolute(difference), difference.square().mean()}));
  }
  EXPECT_MATCHES(at::stack(terms), vectors["mid.l_f_terms"], 1e-5);
}

TEST_F(Losses, AreFiniteOnSilence) {
  const Tensor silence = at::zeros({2, 1, 900}, test_device());
  for (const Tensor& signal : {silence, vectors["in.y"]}) {
    const Tensor fake = signal.clone().requires_grad_(true);
    for (const auto& [name, loss] : all_losses(silence, fake)) {
      EXPECT_TRUE(loss.isfinite().item<bool>()) << name;
      EXPECT_TRUE(gradient_of(loss, fake).isfinite().all().item<bool>()) << name;
    }
  }
  EXPECT_EQ(compare_with("feature_loss", silence, silence).item<double>(), 0);
}

TEST(WaveformLoss, TakesAbsoluteOrSquaredDifferences) {
  const Tensor fake = at::tensor({1.0F, -3.0F});
  EXPECT_EQ(compare_with("waveform_loss", at::zeros({2}), fake).item<double>(), 2);
  EXPECT_EQ(compare_with("waveform_loss", at::zeros({2}), fake, {{"kind", "l2"}}).item<double>(),
            5);
}

TEST(MelLoss, RefusesAudioThatItCannotCompare) {
  const auto audio = [](std::int64_t samples, std::int64_t rate) {
    return Value(at::zeros({1, 1, samples}), {.rate = rate});
  };
  EXPECT_INPUT_ERROR(compare_with("mel_loss", audio(20, 8000), audio(20, 8000)), "at least 769");
  EXPECT_EQ(compare_with("mel_loss", audio(769, 8000), audio(769, 8000)).item<double>(), 0);
  EXPECT_INPUT_ERROR(compare_with("mel_loss", audio(900, 8000), audio(901, 8000)), "[1, 1, 901]");
  EXPECT_INPUT_ERROR(compare_with("mel_loss", audio(900, 8000), audio(900, 16000)), "16000 Hz");
  EXPECT_INPUT_ERROR(compare_with("mel_loss", audio(900, 0), audio(900, 0)), "sample rate");
  EXPECT_THAT(reported_errors("mel_loss", {{"windows", List{}}}), testing::HasSubstr("empty"));
}

TEST(AdversarialLoss, HasFourKinds) {
  const auto loss = [](const char* kind, const char* port) {
    return judge_logits({{port, at::tensor({3.0F, -0.5F})}}, {{"kind", kind}}).number();
  };
  const auto softplus = [](double x) { return std::log1p(std::exp(x)); };
  EXPECT_EQ(loss("hinge", "as_real"), (0 + 1.5) / 2);
  EXPECT_EQ(loss("hinge", "as_fake"), (4 + 0.5) / 2);
  EXPECT_EQ(loss("least_squares", "as_real"), (4 + 2.25) / 2);
  EXPECT_EQ(loss("least_squares", "as_fake"), (9 + 0.25) / 2);
  EXPECT_NEAR(loss("logistic", "as_real"), (softplus(-3) + softplus(0.5)) / 2, 1e-6);
  EXPECT_NEAR(loss("logistic", "as_fake"), (softplus(3) + softplus(-0.5)) / 2, 1e-6);
  EXPECT_EQ(loss("linear", "as_real"), -1.25);
  EXPECT_EQ(loss("linear", "as_fake"), 1.25);
}

TEST(AdversarialLoss, NeedsAWireAndAValueOnEachWire) {
  EXPECT_THAT(reported_errors("adversarial_loss", {}), testing::HasSubstr("no logits"));
  EXPECT_EQ(reported_errors("adversarial_loss", {}, {"as_fake"}), "");
  EXPECT_TRUE(judge_logits({{"as_real", at::ones({2})}, {"as_fake", {}}}).absent());
}

TEST(FeatureLoss, IsPlainOrRelativeAndSendsNoGradientIntoReal) {
  const Tensor real = at::tensor({2.0F, -6.0F}).requires_grad_(true);
  const Tensor plain = compare_with("feature_loss", real, at::zeros({2}), {{"relative", false}});
  const Tensor relative = compare_with("feature_loss", real, at::zeros({2}));
  EXPECT_EQ(plain.item<double>(), 4);
  EXPECT_EQ(relative.item<double>(), 1);
  EXPECT_FALSE(relative.requires_grad());
  EXPECT_INPUT_ERROR(compare_with("feature_loss", std::vector{real, real}, real), "2 features");
  EXPECT_INPUT_ERROR(compare_with("feature_loss", real, at::zeros({1})), "feature 0");
}

}  // namespace
}  // namespace flowrun::test
