#include <ATen/ATen.h>

#include <limits>

#include "nodes/loss/losses.h"
#include "tests/nodes/kernels/derivatives.h"
#include "tests/nodes/kernels/each_instruction_set.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

template <typename Compute>
TensorMap without_kernels(const Compute& compute) {
  const kernels::ForcedInstructionSet forced(kernels::InstructionSet::aten);
  return compute();
}

TensorMap mel_results(const Tensor& real, const Tensor& values, const std::vector<MelScale>& scales,
                      bool twice = false) {
  const Tensor fake = values.detach().requires_grad_();
  return with_derivatives(mel_loss(real, fake, 24'000, scales), {fake}, twice);
}

TensorMap feature_results(const Tensor& real, const Tensor& values, bool relative,
                          bool twice = false) {
  const Tensor fake = values.detach().requires_grad_();
  const Tensor first = fake.tanh();
  const Tensor loss = feature_loss({real, real * 3}, {first, first.square()}, relative);
  return with_derivatives(loss, {fake}, twice);
}

class LossKernels : public EachInstructionSet {};

TEST_P(LossKernels, MelLossMatchesAtenOnRandomShapes) {
  Random random(1);
  for (const std::int64_t window : {4, 8, 16, 32, 64, 100, 128, 256, 512, 2048}) {
    const std::vector<MelScale> scales = {{window, 1 + random.below(64), 1e-3}, {32, 64, 1e-3}};
    const Tensor real = random.normal(
        {1 + random.below(3), 1 + random.below(2), window + 32 + random.below(6 * window)});
    // Louder, so that few differences are near zero, where rounding would pick their sign.
    const Tensor fake = (real * 3) + random.normal(real.sizes());
    fake.slice(-1, 0, window / 2).mul_(1e-4);
    SCOPED_TRACE(real.sizes());
    const TensorMap results = mel_results(real, fake, scales);
    const TensorMap expected = without_kernels([&] { return mel_results(real, fake, scales); });
    EXPECT_MATCHES(results.at("output"), expected.at("output"), 1e-5);
    EXPECT_MATCHES(results, expected, 1e-4);
    EXPECT_TRUE(mel_loss(real, fake, 24'000, scales).equal(results.at("output")));
  }
}

TEST_P(LossKernels, MelLossOfEqualSignalsIsZero) {
  const Tensor signal = Random(2).normal({2, 700});
  for (const auto& [name, result] : mel_results(signal, signal, {{64, 20, 1e-5}})) {
    EXPECT_FALSE(result.any().item<bool>()) << name;
  }
}

TEST_P(LossKernels, FeatureLossMatchesAtenOnRandomShapes) {
  Random random(3);
  for (int round = 0; round < 12; ++round) {
    Tensor real = random.normal(
        {1 + random.below(3), 1 + random.below(9), 2 + random.below(40), 1 + random.below(40)});
    Tensor fake = random.normal(real.sizes());
    real.select(2, 0).zero_();
    fake.select(2, 0).zero_();
    if (round % 3 > 0) real = real.contiguous(at::MemoryFormat::ChannelsLast);
    if (round % 3 > 1) fake = fake.contiguous(at::MemoryFormat::ChannelsLast);
    const auto compute = [&] { return feature_results(real, fake, round % 2 == 0); };
    EXPECT_MATCHES(compute(), without_kernels(compute), 1e-5) << real.sizes();
  }
}

TEST_P(LossKernels, DifferentiateTwice) {
  Random random(4);
  const Tensor real = random.normal({2, 300});
  const Tensor fake = random.normal({2, 300});
  const auto mel = [&] { return mel_results(real, fake, {{64, 8, 1e-5}}, /*twice=*/true); };
  const auto feature = [&] { return feature_results(real, fake, true, /*twice=*/true); };
  EXPECT_MATCHES(mel(), without_kernels(mel), 1e-4);
  EXPECT_MATCHES(feature(), without_kernels(feature), 1e-5);
}

TEST_P(LossKernels, DoNotHideNonFiniteSamples) {
  using Limits = std::numeric_limits<float>;
  const Tensor good = Random(5).normal({2, 300});
  for (const float value : {Limits::quiet_NaN(), Limits::infinity()}) {
    const Tensor bad = good.clone();
    bad[1][299] = value;
    for (const Tensor& loss :
         {mel_loss(good, bad, 24'000, {{64, 8, 1e-5}}),
          mel_loss(bad, good, 24'000, {{64, 8, 1e-5}}), feature_loss({good}, {bad}, true),
          feature_loss({bad}, {good}, false)}) {
      EXPECT_FALSE(loss.isfinite().item<bool>()) << value;
    }
  }
}

TEST_P(LossKernels, AgreeOnSeveralThreadsAndRepeatExactly) {
  Random random(6);
  const Tensor real = random.normal({5, 40'001});
  const Tensor fake = real * 2;
  const ThreadCount threads(3);
  const auto mel = [&] { return mel_results(real, fake, {{256, 16, 1e-5}, {512, 32, 1e-5}}); };
  const auto feature = [&] { return feature_results(real, fake, true); };
  EXPECT_MATCHES(mel(), without_kernels(mel), 1e-4);
  EXPECT_MATCHES(mel(), mel(), 0);
  EXPECT_MATCHES(feature(), without_kernels(feature), 1e-5);
  EXPECT_MATCHES(feature(), feature(), 0);
}

RUN_ON_EACH_INSTRUCTION_SET(LossKernels);

}  // namespace
}  // namespace flowrun::test
