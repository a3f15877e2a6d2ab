#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <set>

#include "nodes/io/npy.h"
#include "runtime/files.h"
#include "runtime/safetensors.h"
#include "tests/support/audio_files.h"
#include "tests/support/direct_calls.h"
#include "tests/support/run_graph.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

TEST(FitLength, MatchesTheReference) {
  const Vectors vectors("asgan/collate");
  for (const auto& [kind, fill] : {std::pair{"melspec", -11.4}, std::pair{"hubert_L6", 0.0}}) {
    DirectNode node("fit_length", {{"length", 8}, {"axis", -2}, {"short", "wrap"}, {"fill", fill}});
    std::vector<Tensor> padded;
    std::vector<std::int64_t> lengths;
    for (const auto& [number, item] : vectors.under("in.item")) {
      lengths.push_back(item.size(0));
      padded.push_back(at::constant_pad_nd(item, {0, 0, 0, 13 - item.size(0)}, 99));
    }
    PortValues fitted = node.run({{"value", at::stack(padded)},
                                  {"lengths", at::tensor(lengths)},
                                  {"start", vectors["in.crop_start"]}});
    EXPECT_MATCHES(fitted["value"].tensor(), vectors[std::string("out.") + kind], 0);
  }
}

TEST(FitLength, CropsAnywhereAndCentresWithTheOddPlaceOnTheRight) {
  const Tensor items = at::arange(6.0F).expand({200, 6});
  const auto starts = [&](const char* crop) {
    PortValues out =
        DirectNode("fit_length", {{"length", 4}, {"crop", crop}}).run({{"value", items}});
    EXPECT_MATCHES(out["value"].tensor().select(1, 0), out["start"].tensor(), 0);
    const auto* first = out["start"].tensor().data_ptr<std::int64_t>();
    return std::set(first, first + 200);
  };
  EXPECT_THAT(starts("random"), testing::ElementsAre(0, 1, 2));
  EXPECT_THAT(starts("center"), testing::ElementsAre(1));
  DirectNode centre("fit_length", {{"length", 5}, {"short", "center"}});
  EXPECT_MATCHES(centre.run({{"value", at::ones({1, 2})}})["value"].tensor()[0],
                 at::tensor({0, 1, 1, 0, 0}), 0);
}

TEST(LoadTensor, ReadsWhatPeopleStoreAndNamesTheRest) {
  TempFolder folder;
  const Tensor frames = at::arange(6.0F).view({2, 3});
  const std::string plain = encode_npy(frames);
  folder.write("data/a.npy", plain);
  folder.write("data/b.npy", encode_npy(frames.to(at::kHalf)));
  folder.write("data/c.npy", encode_npy(frames.to(at::kDouble)));
  folder.write("data/d.npy", npy_header(at::kFloat, {2, 3}, /*fortran_order=*/true) +
                                 encode_npy(frames.t()).substr(plain.size() - frames.nbytes()));
  folder.write("data/e.safetensors", encode_safetensors({{"any", frames}}));
  folder.write("data/bad_cut.npy", plain.substr(0, plain.size() - 1));
  folder.write("data/bad_nan.npy", encode_npy(frames / 0));
  folder.write("data/bad_shape.npy", encode_npy(frames.t()));
  folder.write("data/bad_text.npy", "no array");
  folder.write("data/bad_two.safetensors", encode_safetensors({{"x", frames}, {"y", frames}}));
  const Outcome outcome = run_graph_text(folder, R"toml(
[flow.read]
[read]
files = { type = "files", path = "builtin:audio", extensions = "all", shuffle = false, max_bad_share = 1 }
load  = { type = "load_tensor", in = "files", shape = [-1, 3] }
data  = { type = "batch", in.x = "load", size = 10 }
probe = { type = "probe", in.x = "data.x" }
)toml",
                                         {{"read.files.path=" + (folder / "data").string()}});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_MATCHES(outcome.probed.at("x").at(0).tensor(), frames.expand({5, 2, 3}), 0);
  for (const char* reason : {"ends early", "NaN", "its shape is [3, 2], but read.load.shape",
                             "no .npy or .safetensors", "its tensors are [x, y]"})
    EXPECT_THAT(read_file(folder / "run/skipped.csv"), testing::HasSubstr(reason));
}

const Literal::Table speech_mel = {{"mels", 128}, {"hop", 160}, {"padding", "same"}, {"log", "ln"}};

Tensor speech_frames(const Tensor& audio) {
  return DirectNode("mel", speech_mel)
      .run({{"audio", Value(audio, {.rate = 16'000})}})["spectrogram"]
      .tensor();
}

TEST(SpeechMel, MatchesTheReference) {
  const Vectors vectors("asgan/mel");
  EXPECT_MATCHES(speech_frames(vectors["in.wav"]).t(), vectors["out.logmel"], 5e-5);
}

TEST(GriffinLim, FindsAudioWithTheSameSpectrogram) {
  const Tensor wanted = speech_frames(test_tones(1, 8000, 16'000).unsqueeze(0))[0];
  const auto error_after = [&](int iterations) {
    Literal::Table options = speech_mel;
    options.insert(options.end(), {{"rate", 16'000}, {"iterations", iterations}});
    const Tensor audio =
        DirectNode("griffin_lim", options).run({{"spectrogram", wanted}})["audio"].tensor();
    EXPECT_EQ(audio.sizes(), at::IntArrayRef({1, 1, 8000}));
    return ((speech_frames(audio)[0].exp() - wanted.exp()).norm() / wanted.exp().norm())
        .item<double>();
  };
  EXPECT_GT(error_after(0), 0.4);
  EXPECT_LT(error_after(60), 0.15);
}

}  // namespace
}  // namespace flowrun::test
