#include <vector>

#include "nodes/eval/audio_metrics.h"
#include "nodes/loss/comparison.h"
#include "nodes/spectral/mel_scales.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

std::vector<PortSpec> audio_metric_inputs() {
  return {{.name = "real", .help = "The original audio", .gradient = Gradient::stops},
          {.name = "fake", .help = "The reconstruction", .gradient = Gradient::stops}};
}

class SiSnrNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "si_snr",
            .help = "The scale-invariant signal-to-noise ratio of each item; higher is better",
            .inputs = audio_metric_inputs(),
            .outputs = {{"value", "[batch], in dB; padding does not count"}},
            .placement = Placement::step,
            .compares_audio = true};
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
            .outputs = {{"value", "[batch], averaged over the scales; padding does not count"}},
            .options = mel_scale_options({256, 512, 1024, 2048}),
            .placement = Placement::step,
            .compares_audio = true,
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

const Register<SiSnrNode> si_snr_type;
const Register<MelDistanceNode> mel_distance_type;

}  // namespace
}  // namespace flowrun
