#include <ATen/ATen.h>

#include <cmath>
#include <limits>

#include "runtime/ranks/sharded_values.h"
#include "runtime/registry.h"
#include "runtime/exec/session.h"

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
        .keeps_state = true,
        .writes = true,
        .paces_itself = true,
        .observes = true,
        .chooses_best = true,
        .check = [](const Options& /*options*/, const auto& wires, const ReportError& report_error) {
          if (wires.size() > 1) {
            report_error("", "a checkpoint node follows one score", "keep `lowest` or `highest`");
          }
        }};
  }

  explicit CheckpointNode(const NodeSetup& setup)
      : wish_(&setup.session.checkpoint_request()),
        // With a score and no interval, only improvements are saved.
        periodic_(setup.node.every || setup.node.wires.empty()) {
    wish_->keep = setup.options.integer("keep");
    if (!setup.node.wires.empty()) wish_->keep_best = setup.options.integer("keep_best");
    if (setup.node.wires.empty()) return;
    // Named after the score, so that a run resumed with another score does not compare the two.
    const Wire& score = setup.node.wires.front();
    state_[score.port + " " + score.expr.str()] = best_;
  }

  void run(Call& call) override {
    if (periodic_ && call.due()) wish_->due = true;
    for (const auto& [port, value] : call.inputs()) {
      if (value.absent()) continue;
      // All ranks must agree on whether to save, even in a near tie.
      const double score = broadcast_number(value.number(), call.frame().session().ranks());
      const auto best = best_.item<double>();
      if (!std::isfinite(score) || (port == "lowest" ? score >= best : score <= best)) continue;
      best_.fill_(score);
      wish_->best = true;
    }
  }

  [[nodiscard]] TensorMap state() const override { return state_; }

 private:
  CheckpointRequest* wish_;
  bool periodic_;
  Tensor best_ = at::scalar_tensor(std::numeric_limits<double>::quiet_NaN(), at::kDouble);
  TensorMap state_;
};

const Register<CheckpointNode> checkpoint_type;

}  // namespace
}  // namespace flowrun
