#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

std::vector<PortSpec> class_score_inputs(Gradient at_logits) {
  return {{.name = "logits",
           .help = "[batch, classes], or [batch, classes, ...] to classify each frame",
           .gradient = at_logits},
          {.name = "target",
           .help = "The true classes, from 0: [batch], or [batch, ...]",
           .gradient = Gradient::stops}};
}

struct Classified {
  Tensor classes;
  Tensor logits;
  Lengths lengths;  ///< Of `classes`.
};

/// Those of the frames that are valid in both the logits and the target.
Lengths classified_lengths(const Value& logits, const Value& target) {
  const Lengths& own = logits.lengths();
  if (!own || own.axis() < 2) return target.lengths();
  return target.lengths().shared_with({own.ends().amax(1), own.axis() - 1});
}

/// The input `target` as integers that fit the logits. Throws InputError, except in training on a
/// GPU once the node `has_run`: there a bad target makes its logits NaN, so that the update is
/// skipped and named.
Classified class_targets(const Call& call, bool has_run) {
  const Tensor logits = call.in("logits").tensor();
  const Value& wired = call.in("target");
  if (!wired.is_tensor()) {
    throw InputError("the target must be a batch of numbers; `class_index` numbers text labels");
  }
  if (logits.dim() < 2 || logits.select(1, 0).sizes() != wired.tensor().sizes()) {
    throw InputError("the target must have the shape of the logits without axis 1, the classes");
  }
  const Lengths lengths = classified_lengths(call.in("logits"), wired);
  const Tensor target = lengths.filled(wired.tensor());
  const Tensor classes = target.to(at::kLong);
  // Out of range, ATen would leave out -100 in silence, and abort on a GPU.
  const Tensor is_bad = (classes != target) | (classes < 0) | (classes >= logits.size(1));
  const bool must_not_wait = !is_bad.is_cpu() && call.training() && has_run;
  if (must_not_wait) {
    return {classes.masked_fill(is_bad, 0), logits.masked_fill(is_bad.unsqueeze(1), NAN), lengths};
  }
  if (is_bad.any().item<bool>()) {
    throw InputError(fmt::format("a target is {}, but the logits have the classes 0 to {}",
                                 target.masked_select(is_bad)[0].item<double>(),
                                 logits.size(1) - 1));
  }
  return {classes, logits, lengths};
}

class CrossEntropyNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "cross_entropy",
            .help = "The mean negative log-probability that logits give the true classes",
            .inputs = class_score_inputs(Gradient::passes),
            .outputs = batch_means({{"loss", "One number"}}),
            .options = {{"smoothing", OptionKind::number,
                         "The share of each target that is spread over all classes", 0.0,
                         between(0, 1)}},
            .placement = Placement::step};
  }

  explicit CrossEntropyNode(const NodeSetup& setup)
      : smoothing_(setup.options.number("smoothing")) {}

  void run(Call& call) override {
    const auto [classes, logits, lengths] = class_targets(call, std::exchange(has_run_, true));
    const Tensor loss = at::cross_entropy_loss(logits, classes, /*weight=*/{},
                                               lengths ? at::Reduction::None : at::Reduction::Mean,
                                               /*ignore_index=*/-1, smoothing_);
    call.out("loss", lengths ? lengths.mean(loss) : loss);
  }

 private:
  double smoothing_;
  bool has_run_ = false;
};

class AccuracyNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "accuracy",
        .help = "Whether each item's true class has the highest logit; `mean` gives the share",
        .inputs = class_score_inputs(Gradient::stops),
        .outputs = per_item({{"value", "1 or 0 for each target; a tie or a NaN counts as wrong"},
                             {"predicted", "The class with the highest logit"}}),
        .options = {{"top", OptionKind::integer,
                     "Counts as right a true class among this many highest", 1, at_least(1)}},
        .placement = Placement::step,
        .loss_instead = "cross_entropy"};
  }

  explicit AccuracyNode(const NodeSetup& setup) : top_(setup.options.integer("top")) {}

  void run(Call& call) override {
    const auto [classes, logits, lengths] = class_targets(call, std::exchange(has_run_, true));
    const Tensor of_true_class = logits.gather(1, classes.unsqueeze(1));
    const Tensor beaten = (logits < of_true_class).sum(1);
    call.out("value",
             Value((beaten >= logits.size(1) - top_).to(at::kFloat)).with_lengths(lengths));
    call.out("predicted", Value(logits.argmax(1)).with_lengths(lengths));
  }

 private:
  std::int64_t top_;
  bool has_run_ = false;
};

const Register<CrossEntropyNode> cross_entropy_type;
const Register<AccuracyNode> accuracy_type;

}  // namespace
}  // namespace flowrun
