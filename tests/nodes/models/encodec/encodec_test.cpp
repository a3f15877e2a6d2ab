#include <ATen/ATen.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "nodes/codes/code_file.h"
#include "nodes/models/encodec/settings.h"
#include "tests/support/direct_calls.h"
#include "tests/support/temp_folder.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

using List = Literal::List;
using testing::HasSubstr;

Literal::Table plus(Literal::Table options, const Literal::Table& more) {
  options.insert(options.end(), more.begin(), more.end());
  return options;
}

Literal::Table small_mono() {
  return {{"filters", 4},
          {"latent", 8},
          {"ratios", List{5, 3}},
          {"codebook_size", 32},
          {"bandwidths", List{8, 32}},
          {"revive_below", 0},
          {"straight_through", "per_stage"}};
}

Literal::Table stereo_48k() {
  return {{"sample_rate", 48000},      {"channels", 2},  {"causal", false},
          {"norm", "time_group_norm"}, {"segment", 1.0}, {"bandwidths", List{3, 6, 12, 24}}};
}

Literal::Table small_stereo() {
  return plus(stereo_48k(), {{"filters", 4},
                             {"latent", 6},
                             {"residual_layers", 2},
                             {"ratios", List{4, 3}},
                             {"codebook_size", 32},
                             {"bandwidths", List{20, 60}},
                             {"segment", 0.005},
                             {"overlap", 0.1},
                             {"revive_below", 0}});
}

struct EncodecCase {
  std::string name;
  Literal::Table options;
  int bandwidth = 0;
};

void PrintTo(const EncodecCase& tested, std::ostream* out) { *out << tested.name; }

class EncodecReference : public testing::TestWithParam<EncodecCase> {
 protected:
  EncodecReference() { vectors.load("w.", codec.model()); }

  PortValues call(const std::string& method, bool training = false) {
    return codec.call(method, {{"audio", vectors["in.x"]}, {"bandwidth", GetParam().bandwidth}},
                      training);
  }

  Vectors vectors{"encodec/generator_" + GetParam().name};
  DirectModel codec{"encodec", GetParam().options};
};

TensorMap numbered(const std::vector<Tensor>& tensors) {
  TensorMap by_number;
  for (const Tensor& tensor : tensors) by_number.emplace(std::to_string(by_number.size()), tensor);
  return by_number;
}

/// The output of each layer, under the name of its tensors.
void trace_layers(const Sequential& network, const std::string& name, Tensor signal,
                  const Model& host, TensorMap& trace) {
  int place = 0;
  const auto here = [&] { return fmt::format("{}.model.{}", name, place); };
  for (const auto& layer : network.layers()) {
    // An ELU has a place of its own, but the layer after it applies it.
    const auto lies_here = [&](const ModelTensor& entry) {
      return entry.name.starts_with(here() + ".");
    };
    if (std::ranges::none_of(host.tensors(), lies_here)) {
      trace.emplace(here(), at::elu(signal));
      ++place;
    }
    trace.emplace(here(), signal = (*layer)(signal));
    ++place;
  }
}

TEST_P(EncodecReference, Layers) {
  const EncodecSettings settings(options_with(encodec_spec().options, GetParam().options));
  LayerHost host;
  const Sequential encoder = seanet_encoder(host.scope() / "encoder", settings.seanet);
  const ResidualQuantizer quantizer(host.scope() / "quantizer" / "vq", settings.quantizer);
  const Sequential decoder = seanet_decoder(host.scope() / "decoder", settings.seanet);
  vectors.load("w.", host);

  const Tensor audio = vectors["in.x"];
  const Tensor first = settings.segments ? settings.segments->split(audio).front() : audio;
  TensorMap trace;
  trace_layers(encoder, "encoder", first / vectors["eval.scale.0"].unsqueeze(-1), host, trace);
  trace_layers(decoder, "decoder", quantizer.decode(vectors["eval.codes.0"]), host, trace);
  EXPECT_MATCHES(trace, vectors.under("mid."), 1e-5);
}

TEST_P(EncodecReference, EcdcFilesAreTheSameBytes) {
  const CodecFacts settings =
      CodecFacts::of(encodec_spec(), options_with(encodec_spec().options, GetParam().options))
          .value_or(CodecFacts{});
  const auto stored = [&](const char* name, std::int64_t segment) {
    return vectors[fmt::format("eval.{}.{}", name, segment)][0];
  };
  const auto bytes_of = [&](const char* name) {
    const Tensor bytes = vectors[name].to(at::kByte);
    return std::string(static_cast<const char*>(bytes.data_ptr()), bytes.numel());
  };
  const CodeLayout layout(settings, vectors["in.x"].size(-1), stored("codes", 0).size(0));
  TempFolder folder;
  OutputFile file(folder / "ours.ecdc");
  const auto writer = write_code_file(file, "ecdc", layout);
  const auto reader = open_code_file(folder.write("fork.ecdc", bytes_of("ecdc.fork")), settings);
  for (std::int64_t segment = 0; segment < layout.segments(); ++segment) {
    const FrameSpan span{.segment = segment, .count = layout.frames_of(segment)};
    writer->write_scale(segment, stored("scale", segment).item<float>());
    writer->write_codes(span, stored("codes", segment).to(at::kLong));
    EXPECT_EQ(reader->scale(segment), stored("scale", segment).item<float>());
    EXPECT_MATCHES(reader->codes(span), stored("codes", segment), 0);
  }
  file.commit(ResultWriter("", /*overwrite=*/false));
  EXPECT_EQ(read_file(folder / "ours.ecdc"), bytes_of("ecdc.official"));
}

TEST_P(EncodecReference, EncodeAndDecode) {
  PortValues coded = call("encode", /*training=*/true);
  EXPECT_MATCHES(numbered(coded["latent"].tensors()), vectors.under("eval.latent."), 1e-5);
  EXPECT_MATCHES(numbered(coded["codes"].tensors()), vectors.under("eval.codes."), 0);
  EXPECT_MATCHES(numbered(coded["scale"].tensors()), vectors.under("eval.scale."), 1e-5);
  PortValues decoded = codec.call(
      "decode",
      {{"codes", coded["codes"]}, {"scale", coded["scale"]}, {"length", coded["length"]}});
  EXPECT_MATCHES(decoded["audio"].tensor(), vectors["eval.y"], 1e-5);
  EXPECT_MATCHES(codec.model().state(), vectors.under("w."), 0);
}

TEST_P(EncodecReference, Evaluation) {
  EXPECT_MATCHES(call("forward")["audio"].tensor(), vectors["eval.y"], 1e-5);
  EXPECT_MATCHES(codec.model().state(), vectors.under("w."), 0);
}

TEST_P(EncodecReference, Training) {
  PortValues result = call("forward", /*training=*/true);
  EXPECT_MATCHES(result["audio"].tensor(), vectors["train.y"], 1e-5);
  EXPECT_MATCHES(result["commitment"].tensor(), vectors["train.l_w"], 1e-5);
  EXPECT_MATCHES(codec.model().state(), vectors.under("after."), 1e-5);
}

INSTANTIATE_TEST_SUITE_P(Encodec, EncodecReference,
                         testing::Values(EncodecCase{"causal_mono", small_mono(), 24},
                                         EncodecCase{"stereo", small_stereo(), 40}),
                         testing::PrintToStringParamName());

TEST(Encodec, MatchesTheReferenceGradients) {
  const Vectors vectors("encodec/generator_causal_mono");
  DirectModel codec("encodec", small_mono());
  vectors.load("w.", codec.model());
  PortValues result = codec.call("forward", {{"audio", vectors["in.x"]}, {"bandwidth", 24}}, true);
  const Tensor loss =
      (result["audio"].tensor() * vectors["in.dy"]).sum() + result["commitment"].tensor();
  EXPECT_MATCHES(codec.gradients(loss), vectors.under("grad."), 1e-4);
}

TEST(Encodec, HasThePublishedSizes) {
  using enum ModelTensor::Role;
  const DirectModel mono("encodec", {});
  EXPECT_EQ(mono.count(parameter, "encoder"), 7'425'792);
  EXPECT_EQ(mono.count(parameter), 14'851'810);
  EXPECT_EQ(mono.count(buffer), 8'421'408);
  const DirectModel stereo("encodec", stereo_48k());
  EXPECT_EQ(stereo.count(parameter, "encoder"), 7'428'336);
  EXPECT_EQ(stereo.count(parameter), 14'856'294);
  EXPECT_EQ(stereo.count(buffer), 4'210'704);
}

TEST(Encodec, JoinsSegmentsWhenAnEarlierOneEndsAfterTheLast) {
  DirectModel codec("encodec",
                    plus(stereo_48k(), {{"filters", 2}, {"latent", 4}, {"quantize", false}}));
  const Tensor output =
      codec.call("forward", {{"audio", Random(1).normal({1, 2, 47681})}})["audio"].tensor();
  EXPECT_EQ(output.size(-1), 47681);
  EXPECT_TRUE(output.isfinite().all().item<bool>());

  const Segments segments{.length = 10, .stride = 2};
  const Tensor audio = Random(1).normal({2, 1, 15});
  EXPECT_MATCHES(segments.join(segments.split(audio)), audio, 1e-6);
}

TEST(Encodec, TakesAudioOfAnyLength) {
  for (const Literal::Table& options : {small_mono(), plus(small_stereo(), {{"channels", 1}})}) {
    DirectModel codec("encodec", options);
    for (const std::int64_t samples : {1, 2, 7, 16, 217}) {
      const Tensor output =
          codec.call("forward", {{"audio", Random(1).normal({1, 1, samples})}}, true)["audio"]
              .tensor();
      EXPECT_EQ(output.size(-1), samples);
      EXPECT_TRUE(output.isfinite().all().item<bool>());
    }
  }
}

TEST(Encodec, IsFiniteOnSilence) {
  DirectModel codec("encodec", plus(small_mono(), {{"init", "unit_gain"}, {"revive_below", 0.2}}));
  const Tensor silence = at::zeros({2, 1, 300}).requires_grad_(true);
  for (int step = 0; step < 2; ++step) {
    PortValues result = codec.call("forward", {{"audio", silence}}, true);
    const Tensor loss = result["audio"].tensor().sum() + result["commitment"].tensor();
    EXPECT_TRUE(gradient_of(loss, silence).isfinite().all().item<bool>());
    for (const TensorMap& tensors : {codec.gradients(loss), codec.model().state()}) {
      for (const auto& [name, tensor] : tensors)
        EXPECT_TRUE(tensor.isfinite().all().item<bool>()) << name;
    }
  }
}

TEST(Encodec, DependsOnlyOnItsSeed) {
  const auto trained = [](std::uint64_t seed) {
    DirectModel codec("encodec", plus(small_mono(), {{"revive_below", 0.2}}), seed);
    Random data(1);
    for (int step = 0; step < 3; ++step)
      codec.call("forward", {{"audio", data.normal({2, 1, 150})}}, true);
    return codec.model().state();
  };
  EXPECT_MATCHES(trained(1), trained(1), 0);
  EXPECT_FALSE(matches(trained(1), trained(2), 0.1));
}

TEST(Encodec, KeepsTheRateAndLengthsOfTheAudio) {
  DirectModel codec("encodec", small_mono());
  const Value audio(Random(1).normal({2, 1, 100}), {.rate = 24000, .lengths = {100, 60}});
  PortValues result = codec.call("forward", {{"audio", audio}}, true);
  EXPECT_EQ(result["audio"].audio().rate, 24000);
  EXPECT_THAT(result["audio"].audio().lengths, testing::ElementsAre(100, 60));
  EXPECT_THAT(result["codes"].tensor().sizes().vec(), testing::ElementsAre(2, 4, 7));
  EXPECT_GT(result["usage"].number(), 0);
  EXPECT_GT(result["perplexity"].number(), 1);
}

TEST(Encodec, TakesItsLevelFromEachItemsOwnSamples) {
  for (const Literal::Table& more : {Literal::Table{}, Literal::Table{{"segment", 0.005}}}) {
    DirectModel codec("encodec", plus(small_mono(), more));
    const Tensor alone = Random(1).normal({1, 1, 150});
    const Value padded(at::constant_pad_nd(alone, {0, 450}), {.rate = 24000, .lengths = {150}});
    const std::vector<Tensor> wanted = codec.call("encode", {{"audio", alone}})["scale"].tensors();
    const std::vector<Tensor> got = codec.call("encode", {{"audio", padded}})["scale"].tensors();
    for (std::size_t segment = 0; segment < wanted.size(); ++segment)
      EXPECT_MATCHES(got.at(segment), wanted[segment], 1e-6);
  }
}

TEST(Encodec, DecodesAnEmbeddingAsItsSegments) {
  for (const double overlap : {0.0, 0.1, 0.6}) {
    DirectModel codec("encodec", plus(small_stereo(), {{"quantize", false}, {"overlap", overlap}}));
    for (const std::int64_t samples : {5, 216, 217, 240, 241, 433, 1000}) {
      PortValues coded = codec.call("encode", {{"audio", Random(1).normal({1, 2, samples})}});
      const auto decoded = [&](const char* port) {
        return codec.call("decode", {{"latent", coded[port]}})["audio"].tensor();
      };
      EXPECT_MATCHES(decoded("embedding"), decoded("latent"), 1e-5);
    }
  }
}

TEST(Encodec, IsAPlainAutoencoderWithoutTheQuantizer) {
  DirectModel codec("encodec", plus(small_mono(), {{"quantize", false},
                                                   {"lstm_layers", 0},
                                                   {"norm", "none"},
                                                   {"padding", "zeros"},
                                                   {"conv_shortcut", false}}));
  EXPECT_EQ(codec.count(ModelTensor::Role::buffer), 0);
  EXPECT_TRUE(codec.model().state().contains("encoder.model.9.conv.conv.weight"));
  const Tensor audio = Random(1).normal({2, 1, 90});
  PortValues coded = codec.call("encode", {{"audio", audio}});
  EXPECT_TRUE(coded["codes"].absent());
  EXPECT_MATCHES(
      codec.call("decode", {{"latent", coded["latent"]}, {"scale", coded["scale"]}})["audio"]
          .tensor(),
      codec.call("forward", {{"audio", audio}})["audio"].tensor(), 0);
  EXPECT_INPUT_ERROR(codec.call("forward", {{"audio", audio}, {"bandwidth", 8}}),
                     "quantize = false");
}

TEST(Encodec, StartsWithUnitGainsOnRequest) {
  const DirectModel codec("encodec", plus(small_mono(), {{"init", "unit_gain"}}));
  for (const auto& [name, tensor] : codec.model().state()) {
    const double gain = name.find(".block.") == std::string::npos ? 1 : 0.5;
    if (name.ends_with("weight_g")) {
      EXPECT_MATCHES(tensor, at::full_like(tensor, gain), 0) << name;
    } else if (name.find("bias") != std::string::npos) {
      EXPECT_MATCHES(tensor, at::zeros_like(tensor), 0) << name;
    }
  }
}

TEST(Encodec, StartsAsPyTorchDoesByDefault) {
  const TensorMap state = DirectModel("encodec", small_mono()).model().state();
  const Tensor direction = state.at("decoder.model.3.convtr.convtr.weight_v");  // [16, 8, 10]
  EXPECT_NEAR(direction.abs().max().item<double>(), 1 / std::sqrt(80), 1e-3);
  EXPECT_MATCHES(state.at("decoder.model.3.convtr.convtr.weight_g"),
                 direction.square().sum({1, 2}, /*keepdim=*/true).sqrt(), 1e-6);
}

TEST(Encodec, RefusesInputThatDoesNotFit) {
  DirectModel codec("encodec", small_mono());
  const Tensor audio = at::ones({1, 1, 30});
  const auto forward = [&](const Value& input, const Value& bandwidth = {}) {
    return codec.call("forward", {{"audio", input}, {"bandwidth", bandwidth}});
  };
  EXPECT_INPUT_ERROR(forward(Value(audio, {.rate = 16000})), "resample the audio to 24000 Hz");
  EXPECT_INPUT_ERROR(forward(at::ones({1, 2, 30})), "channels = 1");
  EXPECT_INPUT_ERROR(forward(audio[0]), "[batch, channels, samples]");
  EXPECT_INPUT_ERROR(forward(audio, 40), "8 to 32 kbps, not 40");
  EXPECT_INPUT_ERROR(forward(audio, 1.5), "8 to 32 kbps, not 1.5");

  const Tensor codes = at::zeros({1, 4, 2}, at::kLong);
  EXPECT_INPUT_ERROR(codec.call("decode", {{"codes", codes + 32}}), "span 0 to 31");
  EXPECT_INPUT_ERROR(codec.call("decode", {{"codes", codes.repeat({1, 2, 1})}}),
                     "at most 4 codebooks");
  EXPECT_INPUT_ERROR(codec.call("decode", {{"codes", codes}, {"length", 31}}), "1 to 30 samples");
  EXPECT_INPUT_ERROR(codec.call("decode", {{"codes", std::vector{codes, codes}}}), "2 segments");
  EXPECT_INPUT_ERROR(codec.call("decode", {}), "wire one of them");
}

TEST(Encodec, ChecksItsOptionsAgainstEachOther) {
  EXPECT_EQ(reported_errors("encodec", {}), "");
  EXPECT_EQ(reported_errors("encodec", stereo_48k()), "");
  EXPECT_THAT(reported_errors("encodec", {{"ratios", List{}}}), HasSubstr("0 entries"));
  EXPECT_THAT(reported_errors("encodec", {{"ratios", List{5, 4, 4}}}),
              HasSubstr("3 kbps that one codebook"));
  EXPECT_THAT(reported_errors("encodec", {{"bandwidths", List{6, 3}}}),
              HasSubstr("no rising list"));
  EXPECT_THAT(reported_errors("encodec", {{"bandwidths", List{6, 6000}}}),
              HasSubstr("8000 codebooks"));
  EXPECT_THAT(reported_errors("encodec", {{"filters", 1024}}), HasSubstr("16384 channels"));
  EXPECT_THAT(reported_errors("encodec", {{"filters", 1}}), HasSubstr("leaves no channel"));
  EXPECT_THAT(reported_errors("encodec", {{"segment", 0.001}}), HasSubstr("320 samples"));
}

}  // namespace
}  // namespace flowrun::test
