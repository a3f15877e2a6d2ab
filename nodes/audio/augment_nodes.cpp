#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "nodes/audio/signal/augment.h"
#include "nodes/audio/signal/items.h"
#include "runtime/batch_share.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

/// Draws one amount for each item: from a range, or `unchanged` for an item that is left alone.
class AmountDraw {
 public:
  AmountDraw(const Options& options, std::vector<double> range, double unchanged)
      : probability_(options.number("probability")),
        range_(std::move(range)),
        unchanged_(unchanged) {}

  [[nodiscard]] std::vector<double> operator()(Call& call) const {
    const BatchShare& share = call.share();
    const std::int64_t items = std::ssize(valid_lengths(call.in("audio")));
    std::vector<double> amounts(share.global_count(items));
    for (double& amount : amounts) {
      const double drawn = call.random().uniform(range_.front(), range_.back());
      amount = call.random().uniform() < probability_ ? drawn : unchanged_;
    }
    std::vector<double> own;
    for (std::int64_t item = 0; item < items; ++item)
      own.push_back(amounts[share.global_row(item)]);
    return own;
  }

 private:
  double probability_;
  std::vector<double> range_;
  double unchanged_;
};

NodeSpec augmentation_spec(std::string type, std::string help) {
  return {.type = std::move(type),
          .help = std::move(help),
          .inputs = {audio_port({.name = "audio", .help = "The audio to change"})},
          .outputs = per_item(
              {audio_port({.name = "audio", .help = "The changed audio, of the same shape"})}),
          .options = {{.name = "probability",
                       .kind = OptionKind::number,
                       .help = "The chance that an item is changed",
                       .default_value = 1.0,
                       .range = between(0, 1)}}};
}

/// An augmentation whose amount is drawn from the option `range`, a list of lowest and highest.
NodeSpec augmentation_spec(std::string type, std::string help, const OptionSpec& range) {
  NodeSpec spec = augmentation_spec(std::move(type), std::move(help));
  spec.options.insert(spec.options.begin(), range);
  spec.check = [range](const Options& options, const auto& /*wires*/,
                       const ReportError& report_error) {
    const std::vector<double> ends = options.numbers(range.name);
    if (ends.empty() || ends.size() > 2 || ends.front() > ends.back()) {
      report_error(range.name, fmt::format("{} is no range", options.literal(range.name).str()),
                   fmt::format("give the lowest and the highest value, as in {} = {}", range.name,
                               range.default_value.str()));
    }
  };
  return spec;
}

class GainNode : public Node {
 public:
  static NodeSpec spec() {
    return augmentation_spec("gain", "Makes each item louder or quieter by a random amount.",
                             {.name = "db",
                              .kind = OptionKind::numbers,
                              .help = "The lowest and highest gain, in dB",
                              .default_value = Literal::List{-6.0, 6.0},
                              .range = between(-120, 60)});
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
    return augmentation_spec("add_noise", "Adds white noise to each item, but not to its padding.",
                             {.name = "snr_db",
                              .kind = OptionKind::numbers,
                              .help = "The lowest and highest signal-to-noise ratio, in dB",
                              .default_value = Literal::List{20.0, 40.0},
                              .range = between(-40, 140)});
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
        {.name = "factor",
         .kind = OptionKind::numbers,
         .help = "The lowest and highest speed; 1 is the original",
         .default_value = Literal::List{0.9, 1.1},
         .range = between(0.1, 10)});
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
