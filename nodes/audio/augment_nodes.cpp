#include <cmath>
#include <limits>

#include "nodes/audio/augmentation.h"
#include "nodes/audio/signal/augment.h"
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

const Register<GainNode> gain_type;
const Register<PolarityNode> polarity_type;
const Register<AddNoiseNode> add_noise_type;
const Register<SpeedNode> speed_type;

}  // namespace
}  // namespace flowrun
