#include <ATen/ATen.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "runtime/files.h"
#include "runtime/safetensors.h"
#include "tests/support/audio_files.h"
#include "tests/support/run_graph.h"

// A padded batch gives what its items give alone.
namespace flowrun::test {
namespace {

const std::vector<std::int64_t> clip_lengths = {1300, 2411, 1300, 1777};

/// Holds the clips, and runs a flow `look` over them. Nodes start with "look.".
class BatchPadding : public testing::Test {
 protected:
  BatchPadding() {
    for (std::int64_t clip = 0; clip < std::ssize(clip_lengths); ++clip) {
      const Tensor noise = Random(clip).normal({1, clip_lengths[clip]});
      write_sound(folder / fmt::format("clips/{}.wav", clip), (noise + clip - 1) / 16, 8000);
    }
  }

  Outcome look(const std::string& nodes, std::vector<std::string> overrides) {
    TempFolder run;
    const std::string graph = fmt::format(R"toml(
flow.look  = {{}}
look.files = {{ type = "files", path = "{}", shuffle = false }}
look.load  = {{ type = "load_audio", in = "files" }}
look.item  = {{ type = "mel", in = "load", n_fft = 128, hop = 50, mels = 6, log = "ln" }}
look.data  = {{ type = "batch", in = {{ x = "load", mel = "item", name = "files.name" }}, size = 4, pad = 3 }}
look.mel   = {{ type = "mel", in = "data.x", n_fft = 128, hop = 50, mels = 6, log = "ln" }}
)toml",
                                          (folder / "clips").string());
    Outcome outcome = run_graph_text(run, graph + nodes, {.overrides = std::move(overrides)});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }

  /// Compares what `wires` hold for each item alone, for the batch, and for a batch in which every
  /// item is padded. One number must be the mean of the items' own.
  void expect_as_alone(const std::string& nodes, const std::vector<std::string>& wires) {
    std::string probed = nodes + "\nlook.probe.type = 'probe'\n";
    for (std::size_t wire = 0; wire < wires.size(); ++wire)
      probed += fmt::format("look.probe.in.w{} = '{}'\n", wire, wires[wire]);
    const Outcome alone = look(probed, {"look.data.size=1"});
    for (const Outcome& batch : {look(probed, {}), look(probed, {"look.load.seconds=0.4"})}) {
      for (std::size_t wire = 0; wire < wires.size(); ++wire) {
        SCOPED_TRACE(wires[wire]);
        const std::string name = fmt::format("w{}", wire);
        expect_items(batch.probed.at(name).at(0), alone.probed.at(name));
      }
    }
  }

  static void expect_items(const Value& batch, const std::vector<Value>& alone) {
    const auto expect_close = [](const Tensor& ours, const Tensor& theirs) {
      ASSERT_EQ(ours.sizes(), theirs.sizes());
      EXPECT_LT(max_difference(ours, theirs), 1e-4 * theirs.abs().max().item<double>() + 1e-7);
    };
    if (batch.tensor().dim() == 0) {
      expect_close(batch.tensor(), at::stack(Value(alone).tensors()).mean());
      return;
    }
    for (std::int64_t item = 0; item < std::ssize(alone); ++item) {
      Tensor own = batch.tensor().narrow(0, item, 1);
      if (const Lengths& lengths = batch.lengths())
        own = own.narrow(lengths.axis(), 0, lengths.per_item(std::ssize(alone))[item]);
      expect_close(own, alone[item].tensor());
    }
  }

  TempFolder folder;
};

TEST_F(BatchPadding, ChangesNoExpression) {
  expect_as_alone("", {"mean(log(abs(data.x)))",
                       "rms(data.x) ** 2",
                       "sum(data.x + 1) / data.size",
                       "norm(data.x) ** 2 / data.size",
                       "mean(data.x, -1)",
                       "sum(exp(mel), 3)",
                       "mean(mel, 1)",
                       "mel",
                       "data.mel",
                       "transpose(mel, 1, 3)",
                       "flip(data.x, 2)",
                       "flip(mel, 2)",
                       "slice(data.x, 2, 5, -7)",
                       "slice(data.x, 2, -100, -1)",
                       "slice(mel, 2, 1, 3)",
                       "cat([data.x, -data.x], 2)",
                       "cat([mel, 2 * mel], 1)",
                       "stack([mel, mel + 1], 1)",
                       "reshape(data.x, [data.size, -1])",
                       "data.x - reshape(mean(data.x, 2), [data.size, 1, 1])",
                       "mean(at(stack([mel, mel], 0), 1))",
                       "chunk(cat([data.x, 2 * data.x], 0), 2, 1)"});
}

TEST_F(BatchPadding, IsNoExtremeAndNoPartOfADeviation) {
  const Outcome outcome = look(R"toml(
look.high  = { type = "expr", in = "data.x + 5" }
look.probe = { type = "probe", in = { least = "min(high)", most = "max(data.x)", spread = "std(high)" } }
)toml",
                               {"look.files.limit=1", "look.load.seconds=0.4"});
  const Tensor clip = load_sound(folder / "clips/0.wav").audio.tensor();
  EXPECT_NEAR(outcome.numbers("least").at(0), clip.min().item<double>() + 5, 1e-6);
  EXPECT_NEAR(outcome.numbers("most").at(0), clip.max().item<double>(), 1e-6);
  EXPECT_NEAR(outcome.numbers("spread").at(0), clip.std().item<double>(), 1e-5);
}

TEST_F(BatchPadding, ASumOfSoundsLastsAsLongAsTheLonger) {
  const Outcome outcome =
      look(R"toml(look.probe = { type = "probe", in.mix = "data.x + flip(data.x, 0)" })toml", {});
  EXPECT_THAT(outcome.probed.at("mix").at(0).audio().lengths,
              testing::ElementsAre(1777, 2411, 2411, 1777));
}

TEST_F(BatchPadding, ChangesNoLossAndNoScore) {
  expect_as_alone(R"toml(
model.stft   = { type = "ms_stft_discriminator", filters = 2, n_ffts = [128] }
model.scales = { type = "multi_scale_discriminator", scales = 2, widths = [2, 2, 2, 2, 2, 2, 2] }
model.period = { type = "multi_period_discriminator", periods = [3], widths = [2, 2, 2, 2, 2] }
look.fake    = { type = "expr", in = "tanh(3 * data.x) + 0.1" }
look.l1      = { type = "waveform_loss", in = { real = "data.x", fake = "fake" } }
look.l2      = { type = "waveform_loss", in = { real = "data.x", fake = "fake" }, kind = "l2" }
look.mels    = { type = "mel_loss", in = { real = "data.x", fake = "fake" }, windows = [64, 512] }
look.snr     = { type = "si_snr", in = { real = "data.x", fake = "fake" } }
look.on_real = { type = "forward", model = "stft", in = "data.x" }
look.on_fake = { type = "forward", model = "stft", in = "fake" }
look.scales  = { type = "forward", model = "scales", in = "fake" }
look.period  = { type = "forward", model = "period", in = "fake" }
look.verdict = { type = "adversarial_loss", in = { as_real = "on_fake.logits", as_fake = "period.logits" } }
look.feature = { type = "feature_loss", in = { real = "on_real.features", fake = "on_fake.features" }, relative = false }
look.classes = { type = "cross_entropy", in = { logits = "mean(mel, 1)", target = "sum(mean(mel, 1), 1) > -20" } }
)toml",
                  {"l1", "l2", "mels", "snr", "verdict", "feature", "classes",
                   "at(on_fake.logits, 0)", "at(scales.logits, 1)", "at(period.features, 2)"});
}

TEST_F(BatchPadding, ChangesNoResultOfAModel) {
  expect_as_alone(
      R"toml(
model.line.type   = "layers"
model.line.layers = [
  { type = "conv1d", in = 1, out = 4, kernel = 5, stride = 2, dilation = 2, padding = 3 },
  { type = "group_norm", groups = 2 }, { type = "max_pool1d", kernel = 3, padding = 1 },
  { type = "sigmoid" }, { type = "avg_pool1d", kernel = 4, stride = 3, padding = 2 },
  { type = "lstm" }, { type = "conv_transpose1d", out = 3, kernel = 4, stride = 2, padding = 1 },
  { type = "batch_norm" }, { type = "softmax", axis = 2 }, { type = "transpose" },
  { type = "linear", out = 5 }, { type = "transpose" }, { type = "conv1d", out = 2, kernel = 3, padding = 1 },
]
model.mean    = { type = "layers", layers = [{ type = "conv2d", in = 1, out = 2, kernel = 3, stride = [1, 2], padding = 1 }, { type = "global_avg_pool" }] }
model.peak    = { type = "layers", layers = [{ type = "global_max_pool" }] }
model.vocoder = { type = "hifigan", feature_size = 6, width = 4, ratios = [5, 2], block_kernels = [3], dilations = [1] }
model.codec   = { type = "encodec", sample_rate = 8000, quantize = false, causal = false, filters = 2, latent = 4, ratios = [4, 2], lstm_layers = 0 }
look.line     = { type = "forward", model = "line", in = "data.x" }
look.pooled   = { type = "forward", model = "mean", in = "mel" }
look.peak     = { type = "forward", model = "peak", in = "data.x - 5" }
look.vocoded  = { type = "forward", model = "vocoder", in = "mean(data.mel, 1)" }
look.coded    = { type = "forward", model = "codec.encode", in = "data.x" }
look.decoded  = { type = "forward", model = "codec", in = "data.x" }
look.fitted   = { type = "fit_length", in = "mel", length = 20, crop = "center" }
)toml",
      {"line", "pooled", "peak", "vocoded", "coded.latent", "decoded.audio - data.x", "fitted"});
}

TEST_F(BatchPadding, ChangesNoMeanOverAFlowAndNoFrechetDistance) {
  const std::string nodes = R"toml(
look.frames  = { type = "expr", in = "transpose(mean(mel, 1), 1, 2)" }
look.frechet = { type = "frechet", in = { real = "frames", fake = "0.5 * frames" } }
look.means   = { type = "mean", in.mel = "mel" }
)toml";
  const auto results = [&](const std::string& size) {
    const std::string out =
        look(nodes, {"flow.look.outputs={ a = 'means.mel', b = 'frechet' }", size}).out;
    const std::size_t place = out.find("\na = ");
    return std::pair(std::stod(out.substr(place + 5)),
                     std::stod(out.substr(out.find("\nb = ", place) + 5)));
  };
  const auto [mean, distance] = results("look.data.size=1");
  EXPECT_THAT(results("look.data.size=3"),
              testing::Pair(testing::DoubleNear(mean, 1e-4), testing::DoubleNear(distance, 1e-3)));
}

TEST_F(BatchPadding, IsNotWritten) {
  look(fmt::format(R"toml(
look.write = {{ type = "write_tensors", in = {{ name = "data.name", mel = "mel", frames = "transpose(data.mel, 1, 3)" }}, folder = "{}", format = "safetensors" }}
)toml",
                   (folder / "features").string()),
       {});
  const TensorMap written = decode_safetensors(read_file(folder / "features/3.safetensors"));
  EXPECT_THAT(written.at("mel").sizes().vec(), testing::ElementsAre(1, 6, 36));
  EXPECT_THAT(written.at("frames").sizes().vec(), testing::ElementsAre(36, 6, 1));
}

TEST_F(BatchPadding, ChangesNoGradientAndNoRunningStatistic) {
  const auto trained = [&](const std::string& seconds) {
    TempFolder run;
    const Outcome outcome = run_graph_text(run, fmt::format(R"toml(
model.net   = {{ type = "layers", layers = [{{ type = "conv1d", in = 1, out = 3, kernel = 3, padding = 1, bias = false }}, {{ type = "batch_norm" }}, {{ type = "conv1d", out = 1, kernel = 3, padding = 1 }}] }}
optimizer.o = {{ type = "adam", models = ["net"] }}
flow.train  = {{ steps = 1 }}
[train]
files    = {{ type = "files", path = "{}", shuffle = false, limit = 1 }}
load     = {{ type = "load_audio", in = "files", seconds = {} }}
data     = {{ type = "batch", in.x = "load", size = 1 }}
y        = {{ type = "forward", model = "net", in = "data.x" }}
backward = {{ type = "backward", in = "mean(sqrt(abs(y - data.x))) + rms(y)", optimizer = "o" }}
update   = {{ type = "update", in = "backward" }}
)toml",
                                                            (folder / "clips").string(), seconds));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    TensorMap tensors = latest_tensors(run / "run", "optimizer.o");
    tensors.merge(latest_tensors(run / "run", "net"));
    return tensors;
  };
  const TensorMap padded = trained("0.5");
  for (const auto& [name, expected] : trained("0.1625"))
    EXPECT_TRUE(at::allclose(padded.at(name), expected, 1e-3, 1e-6)) << name;
}

}  // namespace
}  // namespace flowrun::test
