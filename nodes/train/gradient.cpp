#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

#include "runtime/registry.h"

namespace flowrun {
namespace {

class Watch : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "watch",
            .help = "Makes a tensor a fresh start of the tape, so that `gradient` can reach it.",
            .inputs = {{.name = "value", .help = "A tensor.", .gradient = Gradient::stops}},
            .outputs = {{"value", "The same numbers."}},
            .placement = Placement::step,
            .starts_tape = true};
  }

  void run(Call& call) override {
    const Value& value = call.in("value");
    call.out("value", value.with(value.tensor().detach().requires_grad_(true)));
  }
};

class GradientNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "gradient",
        .help = "The gradient of a sum, as a value that a loss can use (R1, path length).",
        .inputs = {{.name = "of", .help = "Summed over all elements.", .gradient = Gradient::root},
                   {.name = "wrt",
                    .help = "A `watch` node, or another value on the tape.",
                    .gradient = Gradient::target}},
        .outputs = {{"value", "Shaped like `wrt`."}},
        .placement = Placement::step};
  }

  explicit GradientNode(const NodeSetup& setup)
      : differentiable_(setup.node.keeps_tape), retains_tape_(setup.node.retains_tape) {}

  void run(Call& call) override {
    const Tensor sum = call.in("of").tensor().sum();
    const Tensor wrt = call.in("wrt").tensor();
    if (!sum.requires_grad() || !wrt.requires_grad()) {
      throw InputError("no tape leads from `wrt` to `of`; pass `wrt` through a `watch` node first");
    }
    call.out("value", torch::autograd::grad({sum}, {wrt}, {}, retains_tape_ || differentiable_,
                                            differentiable_)[0]);
  }

 private:
  bool differentiable_;
  bool retains_tape_;
};

const Register<Watch> watch_type;
const Register<GradientNode> gradient_type;

}  // namespace
}  // namespace flowrun
