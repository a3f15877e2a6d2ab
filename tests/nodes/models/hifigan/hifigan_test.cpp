#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "tests/support/direct_calls.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

TEST(Hifigan, MatchesTheReference) {
  const Vectors vectors("asgan/vocoder");
  DirectModel vocoder("hifigan", {{"feature_size", 6}, {"width", 16}});
  vectors.load("v.", vocoder.model());
  const Value audio = vocoder.call("forward", {{"features", vectors["in.features"]}})["audio"];
  EXPECT_MATCHES(audio.tensor(), vectors["out.wav"], 2e-5);
  EXPECT_EQ(audio.audio().rate, 16'000);
  EXPECT_INPUT_ERROR(vocoder.call("forward", {{"features", at::zeros({1, 7, 4})}}), "[batch, 6, ");
}

TEST(Hifigan, AnOddRatioStillGivesWholeFrames) {
  DirectModel vocoder("hifigan",
                      {{"feature_size", 2}, {"width", 8}, {"ratios", Literal::List{5, 3}}});
  EXPECT_EQ(vocoder.call("forward", {{"features", at::ones({1, 2, 7})}})["audio"].tensor().size(2),
            7 * 15);
}

TEST(Hifigan, RefusesShapesThatCannotWork) {
  EXPECT_THAT(reported_errors("hifigan", {{"width", 8}}), testing::HasSubstr("halved 4 times"));
  EXPECT_THAT(reported_errors("hifigan", {{"kernels", Literal::List{4}}}),
              testing::HasSubstr("not fit"));
  EXPECT_THAT(reported_errors("multi_scale_discriminator", {{"widths", Literal::List{4}}}),
              testing::HasSubstr("7 numbers"));
}

}  // namespace
}  // namespace flowrun::test
