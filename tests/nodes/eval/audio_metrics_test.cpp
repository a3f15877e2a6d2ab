#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "tests/support/direct_calls.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

Tensor score_with(const std::string& type, const Tensor& real, const Tensor& fake,
                  const std::vector<std::int64_t>& lengths = {}) {
  const Value audio(real, {.rate = 24000, .lengths = lengths});
  return DirectNode(type, {}).run({{"real", audio}, {"fake", fake}})["value"].tensor();
}

TEST(SiSnr, IgnoresGainAndOffset) {
  const Tensor real = at::tensor({1.0F, -1.0F, 1.0F, -1.0F}).expand({2, 1, 4});
  const Tensor noise =
      at::tensor({1.0F, 1.0F, -1.0F, -1.0F}) * at::tensor({0.1F, 10.0F}).view({2, 1, 1});
  EXPECT_MATCHES(score_with("si_snr", real + 2, (real + noise) * 0.01 - 0.05),
                 at::tensor({20.0F, -20.0F}), 1e-4);
}

TEST(SiSnr, IsBoundedAndGivesSilenceNoCredit) {
  const Tensor sound = Random(1).normal({1, 2, 100});
  const Tensor silence = at::zeros_like(sound);
  EXPECT_NEAR(score_with("si_snr", sound, sound).item<double>(), 80, 1e-3);
  EXPECT_NEAR(score_with("si_snr", sound, silence).item<double>(), -80, 1e-3);
  EXPECT_EQ(score_with("si_snr", silence, sound).item<double>(), 0);
  EXPECT_EQ(score_with("si_snr", silence, silence).item<double>(), 0);
}

TEST(MelDistance, IsTwoForTenTimesTheAmplitude) {
  const Tensor real = Random(1).normal({2, 1, 4000}) * 10;
  const Tensor gains = at::tensor({1.0F, 10.0F}).view({2, 1, 1});
  EXPECT_MATCHES(score_with("mel_distance", real, real * gains), at::tensor({0.0F, 2.0F}), 1e-4);
  EXPECT_EQ(score_with("mel_distance", real * 0, real * 0).sum().item<double>(), 0);
}

TEST(AudioMetrics, LeaveOutPadding) {
  Random random(1);
  const Tensor real = random.normal({4, 2, 3000});
  const Tensor fake = real + random.normal({4, 2, 3000});
  const std::vector<std::int64_t> lengths = {3000, 1200, 40, 0};
  for (const std::string type : {"si_snr", "mel_distance"}) {
    const Tensor scores = score_with(type, real, fake, lengths);
    for (const int item : {0, 1, 2}) {
      const auto alone = [&](const Tensor& batch) {
        return batch.narrow(0, item, 1).narrow(-1, 0, lengths[item]);
      };
      EXPECT_MATCHES(scores[item], score_with(type, alone(real), alone(fake)), 1e-6) << type;
    }
    EXPECT_EQ(scores[3].item<double>(), 0) << type;
  }
}

TEST(AudioMetrics, NeedABatch) {
  EXPECT_INPUT_ERROR(score_with("si_snr", at::ones({1, 9}), at::ones({1, 9})),
                     "[batch, channels, samples]");
}

}  // namespace
}  // namespace flowrun::test
