#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <span>

#include "core/plan/reads.h"
#include "runtime/batch_share.h"
#include "runtime/node.h"
#include "runtime/parallel.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

/// No more gradients come for its optimizer before an update that has no schedule of its own.
bool precedes_update(const GraphFlow& flow, const GraphNode& node) {
  const auto index = static_cast<int>(&node - flow.nodes.data());
  if (std::ranges::any_of(flow.loops, [&](const GraphLoop& loop) { return loop.holds(index); }))
    return false;
  for (const GraphNode& next : std::span(flow.nodes).subspan(index + 1)) {
    if (next.pruned || next.optimizer != node.optimizer) continue;
    if (next.spec->role == Role::update) return !next.when && !next.every;
    if (differentiates(next)) return false;
  }
  return false;
}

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
        retains_tape_(setup.node.retains_tape),
        precedes_update_(precedes_update(setup.flow, setup.node)) {}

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
    const auto differentiate = [&] {
      std::optional<FlushSubnormals> flushing;
      if (loss.is_cpu()) flushing.emplace();
      return torch::autograd::grad({loss}, optimizer_->parameters(), {scale}, retains_tape_,
                                   /*create_graph=*/false, /*allow_unused=*/true);
    };
    if (precedes_update_) {
      optimizer_->add_last(differentiate, loss, {call.step(), call.sources()}, call.batch_share());
    } else {
      optimizer_->add(differentiate(), loss);
    }
    call.out("loss", loss.detach());
  }

 private:
  Optimizer* optimizer_;
  bool retains_tape_;
  bool precedes_update_;
};

const Register<Backward> backward_type;

}  // namespace
}  // namespace flowrun
