#include <ATen/ATen.h>

#include <cmath>
#include <limits>

#include "nodes/audio/augmentation.h"
#include "nodes/audio/signal/augment.h"
#include "nodes/audio/signal/items.h"
#include "nodes/audio/signal/loudness.h"
#include "runtime/registry.h"
#include "runtime/transfer.h"

namespace flowrun {
namespace {

/// Measures each item's level, and brings it to a drawn one. Silence stays as it is.
class LevelNode : public Node {
 public:
  void run(Call& call) override {
    const Value& audio = call.in("audio");
    std::vector<double> factors = draw_(call);
    std::vector<double> levels;
    for (const Tensor& item : valid_items(audio)) {
      double& factor = factors[levels.size()];
      levels.push_back(measure(item, audio.audio()));
      factor =
          std::isfinite(factor - levels.back()) ? std::pow(10, (factor - levels.back()) / 20) : 1;
    }
    const auto by_item = [&](const std::vector<double>& numbers, at::IntArrayRef shape) -> Value {
      if (audio.tensor().dim() == 2) return numbers.front();
      return to_device(at::tensor(numbers).to(at::kFloat).view(shape), audio.tensor().device());
    };
    call.out("audio", scale_items(audio, factors));
    call.out("measured", by_item(levels, {-1}));
    call.out("gain", by_item(factors, {-1, 1, 1}));
  }

 protected:
  LevelNode(const NodeSetup& setup, const char* option)
      : draw_(setup.options, setup.options.numbers(option),
              std::numeric_limits<double>::quiet_NaN()) {}

  static NodeSpec level_spec(std::string type, std::string help, const OptionSpec& target) {
    NodeSpec spec = augmentation_spec(std::move(type), std::move(help), {target});
    spec.outputs.push_back(spread_as(
        Spread::items, {"measured", "Each item's level before the change; -inf for silence"}));
    spec.outputs.push_back(
        spread_as(Spread::items, {"gain", "The factor, by which other audio can follow"}));
    return spec;
  }

 private:
  [[nodiscard]] virtual double measure(const Tensor& item, const AudioInfo& audio) const = 0;

  AmountDraw draw_;
};

class LoudnessNode : public LevelNode {
 public:
  static NodeSpec spec() {
    return level_spec(
        "loudness", "Brings each item to a loudness after ITU-R BS.1770.",
        amount_option("lufs", "The lowest and highest target, in LUFS", -23, -23, between(-70, 0)));
  }

  explicit LoudnessNode(const NodeSetup& setup) : LevelNode(setup, "lufs") {}

 private:
  [[nodiscard]] double measure(const Tensor& item, const AudioInfo& audio) const override {
    return integrated_loudness(item, audio);
  }
};

class PeakLevelNode : public LevelNode {
 public:
  static NodeSpec spec() {
    return level_spec("peak_level", "Brings each item's largest sample to a level.",
                      amount_option("db", "The lowest and highest target, in dB from full scale",
                                    -1, -1, between(-120, 20)));
  }

  explicit PeakLevelNode(const NodeSetup& setup) : LevelNode(setup, "db") {}

 private:
  [[nodiscard]] double measure(const Tensor& item, const AudioInfo& /*audio*/) const override {
    return 20 * std::log10(item.detach().abs().max().item<double>());
  }
};

const Register<LoudnessNode> loudness_type;
const Register<PeakLevelNode> peak_level_type;

}  // namespace
}  // namespace flowrun
