#include <ATen/ATen.h>

#include <utility>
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
            .placement = Placement::step,
            .loss_instead = "si_snr_loss"};
  }

  void run(Call& call) override { call.out("value", scores(Comparison(call)).detach()); }

 protected:
  static Tensor scores(const Comparison& signals) {
    return si_snr(signals.real, signals.fake, signals.audio);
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
            .check = check_mel_scales,
            .loss_instead = "mel_loss"};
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
            .check = check_mel_scales,
            .loss_instead = "stft_loss"};
  }

  explicit StftDistanceNode(const NodeSetup& setup) : windows_(setup.options.integers("windows")) {}

  void run(Call& call) override { call.out("value", scores(Comparison(call)).detach()); }

 protected:
  [[nodiscard]] Tensor scores(const Comparison& signals) const {
    return stft_distance(signals.real, signals.fake, signals.audio, windows_);
  }

 private:
  std::vector<std::int64_t> windows_;
};

class StoiNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "stoi",
        .help = "The short-time objective intelligibility of speech, up to 1; higher is better",
        .inputs = audio_metric_inputs(),
        .outputs = replicated(
            {{"value", "One for each item with 0.4 s of sound or more; absent if none has"}}),
        .options = {{"extended", OptionKind::flag,
                     "Gives extended STOI, which also judges fluctuating distortions well", false}},
        .placement = Placement::step,
        .loss_instead = "stft_loss"};
  }

  explicit StoiNode(const NodeSetup& setup) : extended_(setup.options.flag("extended")) {}

  void run(Call& call) override {
    const Comparison signals(call);
    const AudioInfo audio{.rate = signals.rate(), .lengths = signals.audio.lengths};
    const std::vector<Tensor> real = valid_items(Value(signals.real.detach(), audio));
    const std::vector<Tensor> fake = valid_items(Value(signals.fake.detach(), audio));
    constexpr double too_short = -2;
    std::vector<double> own;
    for (std::size_t item = 0; item < real.size(); ++item) {
      const Intelligibility found =
          intelligibility(SignalPair::of(real[item], fake[item], audio.rate))
              .value_or(Intelligibility{too_short, too_short});
      own.push_back(extended_ ? found.extended : found.stoi);
    }
    const Tensor all = call.share().all_gather(at::tensor(own, at::kDouble), 0);
    const Tensor scores = all.masked_select(all != too_short);
    if (scores.numel() < all.numel())
      call.warn("STOI leaves out audio with less than 0.4 s of sound");
    if (scores.numel() > 0) call.out("value", scores.to(at::kFloat));
  }

 private:
  bool extended_;
};

/// A metric whose mean over the items, times `Sign`, is a loss.
template <class Metric, int Sign>
class MetricLoss : public Metric {
 public:
  using Metric::Metric;

  static NodeSpec loss_spec(std::string help) {
    NodeSpec spec = Metric::spec();
    spec.type = std::exchange(spec.loss_instead, {});
    spec.help = std::move(help);
    for (PortSpec& port : spec.inputs) port.gradient = Gradient::passes;
    spec.outputs = batch_means({{"loss", "One number; padding does not count"}});
    return spec;
  }

  void run(Call& call) override { call.out("loss", Sign * this->scores(Comparison(call)).mean()); }
};

class SiSnrLossNode : public MetricLoss<SiSnrNode, -1> {
 public:
  static NodeSpec spec() {
    return loss_spec("The items' mean `si_snr`, negated, with its gradient");
  }
};

class StftLossNode : public MetricLoss<StftDistanceNode, 1> {
 public:
  using MetricLoss::MetricLoss;

  static NodeSpec spec() {
    return loss_spec(
        "The multi-resolution STFT loss: the items' mean `stft_distance`, with its gradient");
  }
};

const Register<SiSnrLossNode> si_snr_loss_type;
const Register<StftLossNode> stft_loss_type;
const Register<StftDistanceNode> stft_distance_type;
const Register<StoiNode> stoi_type;
const Register<SiSnrNode> si_snr_type;
const Register<MelDistanceNode> mel_distance_type;

}  // namespace
}  // namespace flowrun
