#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

#include "runtime/batch_share.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class Backward : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "backward",
            .help = "Differentiates a loss with respect to one optimizer's weights, and no others.",
            .inputs = {{.name = "loss",
                        .help = "One number.",
                        .gradient = Gradient::root,
                        .spread = Spread::replicated}},
            .outputs = replicated({{"loss", "The loss, without its tape."}}),
            .options = {{"optimizer", OptionKind::optimizer, "Receives the gradients."}},
            .placement = Placement::step,
            .effects = {Effect::mutates}};
  }

  explicit Backward(const NodeSetup& setup)
      : optimizer_(&setup.models.optimizer(setup.node.optimizer)),
        retains_tape_(setup.node.retains_tape) {}

  void run(Call& call) override {
    const Tensor loss = call.in("loss").tensor();
    if (loss.numel() != 1) {
      throw InputError("a loss must be one number; reduce it with mean(...) or sum(...)");
    }
    if (!loss.requires_grad()) {
      throw InputError("no gradient leads from the loss to the weights of optimizer '" +
                       optimizer_->declared().name + "'");
    }
    const Tensor scale = at::full_like(loss, optimizer_->loss_scale());
    optimizer_->add(torch::autograd::grad({loss}, optimizer_->parameters(), {scale}, retains_tape_,
                                          /*create_graph=*/false, /*allow_unused=*/true),
                    loss);
    call.out("loss", loss.detach());
  }

 private:
  Optimizer* optimizer_;
  bool retains_tape_;
};

const Register<Backward> backward_type;

}  // namespace
}  // namespace flowrun
