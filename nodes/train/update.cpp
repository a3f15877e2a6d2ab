#include <fmt/format.h>

#include <cmath>

#include "runtime/node.h"
#include "runtime/registry.h"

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
            .outputs = replicated({{"norm", "The gradients' norm before clipping."},
                                   {"lr", "The learning rate it used."},
                                   {"loss_scale", "In fp16, the scale of the next step's loss."}}),
            .placement = Placement::step,
            .role = Role::update,
            .effects = {Effect::mutates}};
  }

  explicit Update(const NodeSetup& setup)
      : optimizer_(&setup.models.optimizer(setup.node.optimizer)), random_(setup.random) {}

  void run(Call& call) override {
    if (!call.collect_gradients(*optimizer_)) {
      call.skip();
      return;
    }
    const GraphOptimizer& declared = optimizer_->declared();
    const double lr = call.evaluate(declared.options.expression("lr"), random_).number();
    if (!std::isfinite(lr) || lr < 0) {
      throw InputError(fmt::format("the learning rate of optimizer '{}' is {}", declared.name, lr));
    }
    call.out("norm", optimizer_->update(lr));
    call.out("lr", lr);
    if (optimizer_->scales_loss()) call.out("loss_scale", optimizer_->loss_scale());
  }

 private:
  Optimizer* optimizer_;
  Random random_;
};

const Register<Update> update_type;

}  // namespace
}  // namespace flowrun
