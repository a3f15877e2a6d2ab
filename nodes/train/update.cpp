#include <fmt/format.h>

#include <cmath>

#include "runtime/exec/evaluate.h"
#include "runtime/exec/non_finite.h"
#include "runtime/registry.h"
#include "runtime/exec/session.h"

namespace flowrun {
namespace {

class Update : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "update",
            .help =
                "Steps an optimizer. Counts as skipped while it accumulates, and when the "
                "gradients are not finite.",
            .inputs = {{.name = "backward",
                        .help = "A backward node, whose optimizer it steps.",
                        .gradient = Gradient::stops}},
            .outputs = {{"norm", "The gradients' norm before clipping."},
                        {"lr", "The learning rate it used."},
                        {"loss_scale", "In fp16, the scale of the next step's loss."}},
            .placement = Placement::step,
            .mutates = true,
            .collective = true,
            .steps_optimizer = true};
  }

  explicit Update(const NodeSetup& setup)
      : optimizer_(&setup.session.optimizer(setup.node.optimizer)),
        tape_nodes_(setup.node.tape_nodes),
        random_(setup.random) {}

  void run(Call& call) override {
    const Frame& frame = call.frame();
    if (!collect_gradients(*optimizer_, frame)) {
      call.skip();
      return;
    }
    frame.session().undo().keep(tape_nodes_);
    if (!optimizer_->ready() && !frame.session().rehearsing()) {
      call.skip();
      return;
    }
    const GraphOptimizer& declared = optimizer_->declared();
    const double lr = evaluate(declared.options.expression("lr"), frame, random_).number();
    if (!std::isfinite(lr) || lr < 0) {
      throw InputError(fmt::format("the learning rate of optimizer '{}' is {}", declared.name, lr));
    }
    call.out("norm", optimizer_->update(lr));
    call.out("lr", lr);
    if (optimizer_->scales_loss()) call.out("loss_scale", optimizer_->loss_scale());
  }

 private:
  Optimizer* optimizer_;
  std::vector<int> tape_nodes_;
  Random random_;
};

const Register<Update> update_type;

}  // namespace
}  // namespace flowrun
