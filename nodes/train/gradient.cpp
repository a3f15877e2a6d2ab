#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

#include "nodes/train/inner_scale.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class Watch : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "watch",
        .help = "Makes a tensor a fresh start of the tape, so that `gradient` can reach it.",
        .inputs = {{.name = "value", .help = "A tensor.", .gradient = Gradient::stops}},
        .outputs = all_spread_as(Spread::inherited, {{"value", "It holds the input's numbers."}}),
        .placement = Placement::step,
        .role = Role::watch};
  }

  void run(Call& call) override {
    const Value& value = call.in("value");
    call.out("value",
             value.map([](const Tensor& tensor) { return tensor.detach().requires_grad_(true); }));
  }
};

class GradientNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "gradient",
            .help = "The gradient of a sum, as a value that a loss can use (R1, path length).",
            .inputs = {{.name = "of",
                        .help = "Its sum over all elements is differentiated",
                        .gradient = Gradient::root},
                       {.name = "wrt",
                        .help = "A `watch` node, or another value on the tape.",
                        .gradient = Gradient::target}},
            .outputs = all_spread_as(Spread::inherited, {{"value", "It has the shape of `wrt`"}}),
            .placement = Placement::step};
  }

  explicit GradientNode(const NodeSetup& setup)
      : scale_(setup),
        differentiable_(setup.node.keeps_tape),
        retains_tape_(setup.node.retains_tape) {}

  void run(Call& call) override {
    const BatchShare& share = call.batch_share();
    const Value& of = call.in("of");
    const Tensor own = of.lengths().filled(of.tensor()).sum();
    const Tensor sum = of.holds_items() ? share.sum(own) : own;
    const Tensor wrt = call.in("wrt").tensor();
    if (!sum.requires_grad() || !wrt.requires_grad()) {
      throw InputError("no tape leads from `wrt` to `of`; pass `wrt` through a `watch` node first");
    }
    const std::optional<double> scale = scale_();
    Tensor gradient = torch::autograd::grad({sum}, {wrt}, {at::full_like(sum, scale.value_or(1))},
                                            retains_tape_ || differentiable_, differentiable_)[0];
    if (scale) gradient = gradient / *scale;
    const Value& target = call.in("wrt");
    gradient = target.holds_items() ? gradient * share.weight() : share.mean(gradient);
    call.out("value",
             Value(gradient).with_lengths(target.lengths()).along_items(target.item_axis()));
  }

 private:
  InnerScale scale_;
  bool differentiable_;
  bool retains_tape_;
};

const Register<Watch> watch_type;
const Register<GradientNode> gradient_type;

}  // namespace
}  // namespace flowrun
