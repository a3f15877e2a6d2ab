#include <ATen/ATen.h>

#include <algorithm>
#include <string>
#include <vector>

#include "nodes/loss/comparison.h"
#include "nodes/loss/losses.h"
#include "nodes/spectral/mel_scales.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

/// Critics in Python often give a list for each of their networks.
Value::List as_list(const Value& value) {
  if (!value.is_list()) return {value};
  Value::List flat;
  for (const Value& element : value.list())
    std::ranges::move(as_list(element), std::back_inserter(flat));
  return flat;
}

OptionSpec reduce_option(std::string help) {
  return {.name = "reduce",
          .kind = OptionKind::text,
          .help = std::move(help),
          .default_value = "mean",
          .choices = {"mean", "sum"}};
}

class WaveformLossNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "waveform_loss",
        .help = "The mean difference between two signals, sample by sample",
        .inputs = {audio_port({"real", "The target"}), audio_port({"fake", "The reconstruction"})},
        .outputs = batch_means({{"loss", "One number"}}),
        .options = {{.name = "kind",
                     .kind = OptionKind::text,
                     .help = "Absolute or squared differences",
                     .default_value = "l1",
                     .choices = {"l1", "l2"}}},
        .placement = Placement::step};
  }

  explicit WaveformLossNode(const NodeSetup& setup)
      : squared_(setup.options.text("kind") == "l2") {}

  void run(Call& call) override {
    const Comparison signals(call);
    const Tensor difference = signals.fake - signals.real;
    call.out("loss", squared_ ? signals.lengths.mean(difference.square())
                              : mean_absolute(difference, signals.lengths));
  }

 private:
  bool squared_;
};

class MelLossNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "mel_loss",
            .help = "The absolute plus the squared difference in log-mel power, summed over scales",
            .inputs = {audio_port({"real", "The target audio"}),
                       audio_port({"fake", "The reconstruction"})},
            .outputs = batch_means({{"loss", "One number"}}),
            .options = mel_scale_options({32, 64, 128, 256, 512, 1024, 2048}),
            .placement = Placement::step,
            .check = check_mel_scales};
  }

  explicit MelLossNode(const NodeSetup& setup) : scales_(read_mel_scales(setup.options)) {}

  void run(Call& call) override {
    const Comparison signals(call);
    call.out("loss",
             mel_loss(signals.real, signals.fake, signals.rate(), scales_, signals.lengths));
  }

 private:
  std::vector<MelScale> scales_;
};

class AdversarialLossNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "adversarial_loss",
        .help = "How far a discriminator's logits are from a verdict",
        .inputs = {{.name = "as_real", .help = "Logits that should say real", .optional = true},
                   {.name = "as_fake", .help = "Logits that should say fake", .optional = true}},
        .outputs =
            batch_means({{"loss", "The sum over the wired inputs; nothing if one has no value"}}),
        .options = {{.name = "kind",
                     .kind = OptionKind::text,
                     .help = "The penalty on a logit x that should say real: max(0, 1 - x), "
                             "(1 - x)^2, softplus(-x) or -x",
                     .default_value = "hinge",
                     .choices = {"hinge", "least_squares", "logistic", "linear"}},
                    {"scale", OptionKind::number, "Multiplies the loss", 1.0, above(0)},
                    reduce_option("Takes the mean or the sum over the networks")},
        .placement = Placement::step,
        .check = [](const Options&, const std::vector<std::string>& wires,
                    const ReportError& report_error) {
          if (!wires.empty()) return;
          report_error("", "an adversarial_loss has no logits to judge",
                       "wire in.as_real for a generator, and in.as_fake too for a discriminator");
        }};
  }

  explicit AdversarialLossNode(const NodeSetup& setup)
      : kind_(read_kind(setup.options.text("kind"))),
        scale_(setup.options.number("scale")),
        sums_(setup.options.text("reduce") == "sum") {
    for (const Wire& wire : setup.node.wires) ports_.push_back(wire.port);
  }

  void run(Call& call) override {
    std::vector<Tensor> terms;
    for (const std::string& port : ports_) {
      // Half of a discriminator's loss would teach it to give one answer to everything.
      if (call.in(port).absent()) return;
      const Value::List logits = as_list(call.in(port));
      const Tensor mean =
          adversarial_loss(logits, kind_, port == "as_real" ? Verdict::real : Verdict::fake);
      terms.push_back(sums_ ? mean * std::ssize(logits) : mean);
    }
    call.out("loss", at::stack(terms).sum() * scale_);
  }

 private:
  static AdversarialKind read_kind(const std::string& name) {
    if (name == "hinge") return AdversarialKind::hinge;
    if (name == "least_squares") return AdversarialKind::least_squares;
    return name == "logistic" ? AdversarialKind::logistic : AdversarialKind::linear;
  }

  AdversarialKind kind_;
  double scale_;
  bool sums_;
  std::vector<std::string> ports_;
};

class FeatureLossNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "feature_loss",
        .help = "The mean absolute difference between two lists of features",
        .inputs = {{.name = "real", .help = "The target's features", .gradient = Gradient::stops},
                   {"fake", "The reconstruction's features"}},
        .outputs = batch_means({{"loss", "One number"}}),
        .options = {{"relative", OptionKind::flag,
                     "Divides each difference by the mean magnitude of the real feature", true},
                    reduce_option("Takes the mean or the sum over the features")},
        .placement = Placement::step};
  }

  explicit FeatureLossNode(const NodeSetup& setup)
      : relative_(setup.options.flag("relative")), sums_(setup.options.text("reduce") == "sum") {}

  void run(Call& call) override {
    const Value::List real = as_list(call.in("real"));
    const Tensor mean = feature_loss(real, as_list(call.in("fake")), relative_, call.share());
    call.out("loss", sums_ ? mean * std::ssize(real) : mean);
  }

 private:
  bool relative_;
  bool sums_;
};

const Register<WaveformLossNode> waveform_loss_type;
const Register<MelLossNode> mel_loss_type;
const Register<AdversarialLossNode> adversarial_loss_type;
const Register<FeatureLossNode> feature_loss_type;

}  // namespace
}  // namespace flowrun
