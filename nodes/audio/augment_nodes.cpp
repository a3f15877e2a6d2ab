#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "nodes/audio/augmentation.h"
#include "nodes/audio/signal/augment.h"
#include "nodes/audio/signal/items.h"
#include "nodes/spectral/stft.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class GainNode : public Node {
 public:
  static NodeSpec spec() {
    return augmentation_spec(
        "gain", "Makes each item louder or quieter by a random amount.",
        {amount_option("db", "The lowest and highest gain, in dB", -6.0, 6.0, between(-120, 60))});
  }

  explicit GainNode(const NodeSetup& setup)
      : draw_(setup.options, setup.options.numbers("db"), 0) {}

  void run(Call& call) override {
    std::vector<double> factors = draw_(call);
    for (double& factor : factors) factor = std::pow(10, factor / 20);
    call.out("audio", scale_items(call.in("audio"), factors));
  }

 private:
  AmountDraw draw_;
};

class PolarityNode : public Node {
 public:
  static NodeSpec spec() {
    return augmentation_spec("polarity", "Flips the sign of each item's samples.");
  }

  explicit PolarityNode(const NodeSetup& setup) : draw_(setup.options, {-1}, 1) {}

  void run(Call& call) override { call.out("audio", scale_items(call.in("audio"), draw_(call))); }

 private:
  AmountDraw draw_;
};

class AddNoiseNode : public Node {
 public:
  static NodeSpec spec() {
    return augmentation_spec(
        "add_noise", "Adds white noise to each item, but not to its padding.",
        {amount_option("snr_db", "The lowest and highest signal-to-noise ratio, in dB", 20.0, 40.0,
                       between(-40, 140))});
  }

  explicit AddNoiseNode(const NodeSetup& setup)
      : draw_(setup.options, setup.options.numbers("snr_db"),
              std::numeric_limits<double>::infinity()) {}

  void run(Call& call) override {
    const std::vector<double> snr_db = draw_(call);
    call.out("audio", add_noise(call.in("audio"), snr_db, call.random()));
  }

 private:
  AmountDraw draw_;
};

class SpeedNode : public Node {
 public:
  static NodeSpec spec() {
    NodeSpec spec = augmentation_spec(
        "speed", "Changes an item's speed and pitch with libsamplerate, and keeps its length.",
        {amount_option("factor", "The lowest and highest speed; 1 is the original", 0.9, 1.1,
                       between(0.1, 10))});
    spec.options.push_back(Resampler::quality_option());
    spec.placement = Placement::data;
    return spec;
  }

  explicit SpeedNode(const NodeSetup& setup)
      : draw_(setup.options, setup.options.numbers("factor"), 1),
        quality_(Resampler::from(setup.options).quality) {}

  void run(Call& call) override {
    call.out("audio", change_speed(call.in("audio"), draw_(call).front(), quality_));
  }

 private:
  AmountDraw draw_;
  Resampler::Quality quality_;
};

class PhaseShiftNode : public Node {
 public:
  static NodeSpec spec() {
    constexpr double half_turn = 180;
    return augmentation_spec("phase_shift",
                             "Turns the phase of all frequencies by one random angle, which "
                             "changes the waveform and not its sound.",
                             {amount_option("degrees", "The lowest and highest angle", -half_turn,
                                            half_turn, between(-half_turn, half_turn))});
  }

  explicit PhaseShiftNode(const NodeSetup& setup)
      : draw_(setup.options, setup.options.numbers("degrees"), 0) {}

  void run(Call& call) override {
    constexpr double least_seconds = 0.032;
    const Value& audio = call.in("audio");
    const auto window = std::max<std::int64_t>(
        4, std::bit_ceil<std::uint64_t>(samples_in(least_seconds, audio.audio().rate)));
    const StftSettings stft{window, window / 4, window, window / 2};
    const std::vector<double> degrees = draw_(call);
    call.out("audio", changed_items(audio, [&](const Tensor& samples, std::size_t item) {
               if (degrees[item] == 0 || samples.size(1) < stft.min_samples()) return samples;
               const auto turn = c10::polar(1.0, degrees[item] / 180 * std::numbers::pi);
               return inverse_spectrum(short_time_spectrum(samples, stft) * turn, stft)
                   .slice(1, 0, samples.size(1));
             }));
  }

 private:
  AmountDraw draw_;
};

const Register<PhaseShiftNode> phase_shift_type;
const Register<GainNode> gain_type;
const Register<PolarityNode> polarity_type;
const Register<AddNoiseNode> add_noise_type;
const Register<SpeedNode> speed_type;

}  // namespace
}  // namespace flowrun
