#include <ATen/ATen.h>

#include <cmath>
#include <limits>

#include "runtime/batch_share.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class CheckpointNode : public Node {
 public:
  static NodeSpec spec() {
    const auto score = [](const char* name, const char* help) {
      return PortSpec{.name = name, .help = help, .optional = true, .gradient = Gradient::stops};
    };
    return {
        .type = "checkpoint",
        .help = "Saves the run at the step's end: when `every` fires, and at each best score.",
        .inputs = {score("lowest", "A score that is better when lower."),
                   score("highest", "A score that is better when higher.")},
        .options = {{"keep", OptionKind::integer,
                     "How many of the newest to keep, besides the best.", 3, at_least(1)},
                    {"keep_best", OptionKind::integer,
                     "How many to keep of those that had the best score so far.", 1, at_least(1)}},
        .placement = Placement::step,
        .role = Role::checkpoint,
        .effects = {Effect::keeps_state, Effect::writes, Effect::observes},
        .check = [](const Options& /*options*/, const auto& wires,
                    const ReportError& report_error) {
          if (wires.size() > 1) {
            report_error("", "a checkpoint node follows one score", "keep `lowest` or `highest`");
          }
        }};
  }

  explicit CheckpointNode(const NodeSetup& setup)
      : checkpoints_(&setup.checkpoints),
        // With a score and no interval, only improvements are saved.
        periodic_(setup.node.every || setup.node.wires.empty()) {
    checkpoints_->retain(Reason::interval, setup.options.integer("keep"));
    if (setup.node.wires.empty()) return;
    checkpoints_->retain(Reason::best_score, setup.options.integer("keep_best"));
    // Named after the score, so that a run resumed with another score does not compare the two.
    const Wire& score = setup.node.wires.front();
    state_[score.port + " " + score.expr.str()] = best_;
  }

  void run(Call& call) override {
    if (periodic_ && call.due()) checkpoints_->request_save(Reason::interval);
    for (const auto& [port, value] : call.inputs()) {
      if (value.absent()) continue;
      // All ranks must agree on whether to save, even in a near tie.
      const double score = broadcast_number(value.number(), call.ranks());
      const auto best = best_.item<double>();
      if (!std::isfinite(score) || (port == "lowest" ? score >= best : score <= best)) continue;
      best_.fill_(score);
      checkpoints_->request_save(Reason::best_score);
    }
  }

  [[nodiscard]] TensorMap state() const override { return state_; }

 private:
  using Reason = Checkpoints::Reason;

  Checkpoints* checkpoints_;
  bool periodic_;
  Tensor best_ = at::scalar_tensor(std::numeric_limits<double>::quiet_NaN(), at::kDouble);
  TensorMap state_;
};

const Register<CheckpointNode> checkpoint_type;

}  // namespace
}  // namespace flowrun
