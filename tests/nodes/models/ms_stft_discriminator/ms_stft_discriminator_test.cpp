#include <ATen/ATen.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "nodes/models/ms_stft_discriminator/stft_discriminator.h"
#include "tests/support/direct_calls.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

using List = Literal::List;
constexpr const char* critic_type = "ms_stft_discriminator";

TEST(MsStftDiscriminator, MatchesTheReference) {
  const Vectors vectors("encodec/discriminator");
  DirectModel critic(critic_type, {{"filters", 4}, {"n_ffts", List{64, 128, 32}}});
  vectors.load("wd.", critic.model());
  const Tensor audio = vectors.variable("in.x");
  EXPECT_MATCHES(spectrum_planes(audio, {.n_fft = 64, .hop = 16, .window = 64, .normalized = true}),
                 vectors["mid.input.0"], 1e-5);

  PortValues result = critic.call("forward", {{"audio", audio}});
  const std::vector<Tensor> features = result["features"].tensors();
  ASSERT_EQ(features.size(), 15);
  for (int index = 0; index < 15; ++index) {
    EXPECT_MATCHES(features[index], vectors[fmt::format("out.fmap.{}.{}", index / 5, index % 5)],
                   1e-5);
    EXPECT_TRUE(features[index].is_contiguous(at::MemoryFormat::ChannelsLast));
  }
  Tensor loss = at::zeros({});
  for (int network = 0; network < 3; ++network) {
    const Tensor logits = result["logits"].tensors().at(network);
    EXPECT_MATCHES(logits, vectors[fmt::format("out.logits.{}", network)], 1e-5);
    loss = loss + logits.square().mean();
  }
  EXPECT_MATCHES(gradient_of(loss, audio), vectors["dx"], 1e-4);
  EXPECT_MATCHES(critic.gradients(loss), vectors.under("grad."), 1e-4);
}

TEST(MsStftDiscriminator, MatchesTheStereoReference) {
  const Vectors vectors("encodec/discriminator");
  DirectModel critic(critic_type, {{"channels", 2},
                                   {"filters", 3},
                                   {"n_ffts", List{64, 32}},
                                   {"hops", List{12, 8}},
                                   {"windows", List{48, 32}}});
  vectors.load("stereo_wd.", critic.model());
  const std::vector<Tensor> logits =
      critic.call("forward", {{"audio", vectors["in.stereo_x"]}})["logits"].tensors();
  EXPECT_MATCHES(logits.at(0), vectors["out.stereo_logits.0"], 1e-5);
  EXPECT_MATCHES(logits.at(1), vectors["out.stereo_logits.1"], 1e-5);
}

TEST(MsStftDiscriminator, HasThePublishedSizes) {
  EXPECT_EQ(DirectModel(critic_type, {}).count(ModelTensor::Role::parameter), 283'398);
  EXPECT_EQ(DirectModel(critic_type, {{"channels", 2}}).count(ModelTensor::Role::parameter),
            289'452);
}

TEST(MsStftDiscriminator, NamesTheShortestAudioThatAllNetworksTake) {
  DirectModel critic(critic_type, {{"filters", 2}});
  EXPECT_INPUT_ERROR(critic.call("forward", {{"audio", at::zeros({1, 1, 500})}}), "at least 2048");
  EXPECT_EQ(critic.call("forward", {{"audio", at::zeros({1, 1, 2048})}})["logits"].list().size(),
            3);
}

TEST(MsStftDiscriminator, ChecksItsListsAgainstEachOther) {
  using testing::HasSubstr;
  EXPECT_EQ(reported_errors(critic_type, {{"hops", List{256, 512, 128}}}), "");
  EXPECT_THAT(reported_errors(critic_type, {{"n_ffts", List{}}}), HasSubstr("empty"));
  EXPECT_THAT(reported_errors(critic_type, {{"hops", List{256, 512}}}), HasSubstr("does not fit"));
  EXPECT_THAT(reported_errors(critic_type, {{"windows", List{1024, 2048, 1024}}}),
              HasSubstr("does not fit"));
}

}  // namespace
}  // namespace flowrun::test
