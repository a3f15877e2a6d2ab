#include <ATen/ATen.h>

#include <vector>

#include "nodes/audio/signal/items.h"
#include "nodes/eval/audio_metrics.h"
#include "nodes/eval/stoi.h"
#include "nodes/loss/comparison.h"
#include "nodes/spectral/mel_scales.h"
#include "runtime/batch_share.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

std::vector<PortSpec> audio_metric_inputs() {
  return {audio_port({.name = "real", .help = "The original audio", .gradient = Gradient::stops}),
          audio_port({.name = "fake", .help = "The reconstruction", .gradient = Gradient::stops})};
}

class SiSnrNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "si_snr",
            .help = "The scale-invariant signal-to-noise ratio of each item; higher is better",
            .inputs = audio_metric_inputs(),
            .outputs = per_item({{"value", "[batch], in dB; padding does not count"}}),
            .placement = Placement::step};
  }

  void run(Call& call) override {
    const Comparison signals(call);
    call.out("value", si_snr(signals.real.detach(), signals.fake.detach(), signals.audio));
  }
};

class MelDistanceNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "mel_distance",
            .help = "The mean absolute difference in log10 mel power of each item; lower is better",
            .inputs = audio_metric_inputs(),
            .outputs =
                per_item({{"value", "[batch], averaged over the scales; padding does not count"}}),
            .options = mel_scale_options({256, 512, 1024, 2048}),
            .placement = Placement::step,
            .check = check_mel_scales};
  }

  explicit MelDistanceNode(const NodeSetup& setup) : scales_(read_mel_scales(setup.options)) {}

  void run(Call& call) override {
    const Comparison signals(call);
    const AudioInfo audio{.rate = signals.rate(), .lengths = signals.audio.lengths};
    call.out("value", mel_distance(signals.real.detach(), signals.fake.detach(), audio, scales_));
  }

 private:
  std::vector<MelScale> scales_;
};

class StftDistanceNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "stft_distance",
            .help = "Each item's spectral convergence plus log-magnitude distance; lower is better",
            .inputs = audio_metric_inputs(),
            .outputs =
                per_item({{"value", "[batch], averaged over the scales; padding does not count"}}),
            .options = {mel_scale_options({512, 1024, 2048}).front()},
            .placement = Placement::step,
            .check = check_mel_scales};
  }

  explicit StftDistanceNode(const NodeSetup& setup) : windows_(setup.options.integers("windows")) {}

  void run(Call& call) override {
    const Comparison signals(call);
    call.out("value",
             stft_distance(signals.real.detach(), signals.fake.detach(), signals.audio, windows_));
  }

 private:
  std::vector<std::int64_t> windows_;
};

class StoiNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "stoi",
            .help = "The short-time objective intelligibility of speech, up to 1; higher is better",
            .inputs = audio_metric_inputs(),
            .outputs = replicated(
                {{"value", "One for each item with 0.4 s of sound or more; absent if none has"}}),
            .placement = Placement::step};
  }

  void run(Call& call) override {
    const Comparison signals(call);
    const AudioInfo audio{.rate = signals.rate(), .lengths = signals.audio.lengths};
    const std::vector<Tensor> real = valid_items(Value(signals.real.detach(), audio));
    const std::vector<Tensor> fake = valid_items(Value(signals.fake.detach(), audio));
    constexpr double too_short = -2;
    std::vector<double> own;
    for (std::size_t item = 0; item < real.size(); ++item)
      own.push_back(stoi(real[item], fake[item], audio.rate).value_or(too_short));
    const Tensor all = call.share().all_gather(at::tensor(own, at::kDouble), 0);
    const Tensor scores = all.masked_select(all != too_short);
    if (scores.numel() < all.numel())
      call.warn("STOI leaves out audio with less than 0.4 s of sound");
    if (scores.numel() > 0) call.out("value", scores.to(at::kFloat));
  }
};

const Register<StftDistanceNode> stft_distance_type;
const Register<StoiNode> stoi_type;
const Register<SiSnrNode> si_snr_type;
const Register<MelDistanceNode> mel_distance_type;

}  // namespace
}  // namespace flowrun
