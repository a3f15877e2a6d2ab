#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "core/diagnostic.h"
#include "nodes/audio/augmentation.h"
#include "nodes/audio/signal/filters.h"
#include "nodes/audio/signal/items.h"
#include "runtime/registry.h"

// What happens to sound on its way to a recording: noise, rooms, filters and overload.
namespace flowrun {
namespace {

constexpr double no_effect = std::numeric_limits<double>::infinity();

/// The items of a second input, one for each of `audio`, with its channels or one.
std::vector<Tensor> items_beside(const Call& call, const char* port) {
  const Value& audio = call.in("audio");
  const Value& other = call.in(port);
  std::vector<Tensor> items = valid_items(other);
  const std::int64_t channels = other.tensor().size(-2);
  if (other.audio().rate != audio.audio().rate || items.size() != valid_lengths(audio).size() ||
      (channels != 1 && channels != audio.tensor().size(-2))) {
    throw InputError(
        fmt::format("'{}' must have the rate and items of 'audio', and its channels or one", port));
  }
  return items;
}

class MixAtSnrNode : public Node {
 public:
  static NodeSpec spec() {
    NodeSpec spec = augmentation_spec(
        "mix_at_snr", "Adds other audio to each item, at a random signal-to-noise ratio.",
        {amount_option("snr_db", "The lowest and highest ratio of the two powers, in dB", 0, 20,
                       between(-60, 140))});
    spec.inputs.push_back(
        audio_port({"noise", "It is cut or repeated to each item's length; silence adds nothing"}));
    return spec;
  }

  explicit MixAtSnrNode(const NodeSetup& setup)
      : draw_(setup.options, setup.options.numbers("snr_db"), no_effect) {}

  void run(Call& call) override {
    const std::vector<double> snr_db = draw_(call);
    const std::vector<Tensor> noises = items_beside(call, "noise");
    call.out("audio", changed_items(call.in("audio"), [&](const Tensor& item, std::size_t index) {
               const Tensor noise = looped(noises[index], item.size(1));
               const Tensor ratio =
                   item.detach().square().mean() / noise.detach().square().mean().clamp_min(1e-30);
               return item + (noise * (ratio.sqrt() * std::pow(10, snr_db[index] / -20)));
             }));
  }

 private:
  AmountDraw draw_;
};

class ConvolveNode : public Node {
 public:
  static NodeSpec spec() {
    NodeSpec spec = augmentation_spec(
        "convolve", "Convolves each item with a room response, and keeps its length.");
    spec.inputs.push_back(
        audio_port({.name = "room", .help = "The impulse response", .gradient = Gradient::stops}));
    spec.options.push_back(
        {"align", OptionKind::flag,
         "Moves the response's peak to time 0, so that the result is not delayed", true});
    spec.options.push_back({"normalize", OptionKind::flag,
                            "Gives the response an energy of 1, which roughly keeps the level",
                            true});
    return spec;
  }

  explicit ConvolveNode(const NodeSetup& setup)
      : draw_(setup.options, {1}, 0),
        aligns_(setup.options.flag("align")),
        normalizes_(setup.options.flag("normalize")) {}

  void run(Call& call) override {
    const std::vector<double> applies = draw_(call);
    const std::vector<Tensor> rooms = items_beside(call, "room");
    call.out(
        "audio", changed_items(call.in("audio"), [&](const Tensor& item, std::size_t index) {
          if (applies[index] == 0) return item;
          const Tensor room = rooms[index].detach();
          const std::int64_t delay = aligns_ ? room.abs().amax(0).argmax().item<std::int64_t>() : 0;
          return convolved(
              item, normalizes_ ? room / room.square().sum(1).mean().sqrt().clamp_min(1e-15) : room,
              delay);
        }));
  }

 private:
  AmountDraw draw_;
  bool aligns_;
  bool normalizes_;
};

constexpr Range cutoff_range = between(10, 1e6);

class LowpassNode : public Node {
 public:
  static NodeSpec spec() {
    return augmentation_spec(
        "lowpass", "Removes what lies above a random frequency, without delay.",
        {amount_option("hz", "The lowest and highest cutoff", 2000, 8000, cutoff_range)});
  }

  explicit LowpassNode(const NodeSetup& setup)
      : draw_(setup.options, setup.options.numbers("hz"), no_effect) {}

  void run(Call& call) override {
    const std::vector<double> hz = draw_(call);
    const auto rate = static_cast<double>(call.in("audio").audio().rate);
    call.out("audio", changed_items(call.in("audio"), [&](const Tensor& item, std::size_t index) {
               return low_passed(item, hz[index] / rate);
             }));
  }

 private:
  AmountDraw draw_;
};

class BandLimitNode : public Node {
 public:
  static NodeSpec spec() {
    NodeSpec spec = augmentation_spec(
        "band_limit", "Keeps only the band between two random frequencies, without delay.",
        {amount_option("low_hz", "The range of the band's lower end", 300, 300, cutoff_range),
         amount_option("high_hz", "The range of its upper end", 3400, 3400, cutoff_range)});
    spec.check = [ranges = spec.check](const Options& options, const auto& wires,
                                       const ReportError& report_error) {
      ranges(options, wires, report_error);
      const std::vector<double> low = options.numbers("low_hz");
      const std::vector<double> high = options.numbers("high_hz");
      if (!low.empty() && !high.empty() && low.back() >= high.front())
        report_error("high_hz", "high_hz must lie above all of low_hz",
                     "raise 'high_hz', or lower 'low_hz'");
    };
    return spec;
  }

  explicit BandLimitNode(const NodeSetup& setup)
      : draw_(setup.options, setup.options.numbers("low_hz"), no_effect),
        high_hz_(setup.options.numbers("high_hz")) {}

  void run(Call& call) override {
    const std::vector<double> low_hz = draw_(call);
    const auto rate = static_cast<double>(call.in("audio").audio().rate);
    const Tensor high_hz =
        call.random().uniform({std::ssize(low_hz)}, high_hz_.front(), high_hz_.back());
    call.out("audio", changed_items(call.in("audio"), [&](const Tensor& item, std::size_t index) {
               if (low_hz[index] == no_effect) return item;
               return low_passed(item,
                                 high_hz[static_cast<std::int64_t>(index)].item<double>() / rate) -
                      low_passed(item, low_hz[index] / rate);
             }));
  }

 private:
  AmountDraw draw_;
  std::vector<double> high_hz_;
};

class ClippingNode : public Node {
 public:
  static NodeSpec spec() {
    return augmentation_spec(
        "clipping", "Cuts each item's samples off at a random level below its own peak.",
        {amount_option("db", "The lowest and highest level, in dB from the peak", -12, -3,
                       between(-120, 0))});
  }

  explicit ClippingNode(const NodeSetup& setup)
      : draw_(setup.options, setup.options.numbers("db"), 0) {}

  void run(Call& call) override {
    const std::vector<double> db = draw_(call);
    call.out("audio", changed_items(call.in("audio"), [&](const Tensor& item, std::size_t index) {
               const Tensor limit = item.detach().abs().max() * std::pow(10, db[index] / 20);
               return item.clamp(-limit, limit);
             }));
  }

 private:
  AmountDraw draw_;
};

const Register<MixAtSnrNode> mix_at_snr_type;
const Register<ConvolveNode> convolve_type;
const Register<LowpassNode> lowpass_type;
const Register<BandLimitNode> band_limit_type;
const Register<ClippingNode> clipping_type;

}  // namespace
}  // namespace flowrun
