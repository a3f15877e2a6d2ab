#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "core/text.h"
#include "nodes/loss/balancer.h"
#include "nodes/train/inner_scale.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

std::vector<Balancer::Weight> read_balancer_weights(const Options& options) {
  std::vector<Balancer::Weight> weights;
  for (const Literal::Entry& entry : options.literal("weights").as<Literal::Table>()) {
    weights.push_back({.name = entry.key, .value = entry.value.number()});
  }
  return weights;
}

void check_balancer(const Options& options, const std::vector<std::string>& wires,
                    const ReportError& report_error) {
  const std::string prefix = "terms.";
  const std::vector<Balancer::Weight> weights = read_balancer_weights(options);
  for (const Balancer::Weight& weight : weights) {
    if (std::ranges::find(wires, prefix + weight.name) != wires.end()) continue;
    report_error("weights", fmt::format("the weight '{}' has no term", printable(weight.name)),
                 fmt::format("wire in.terms.{}, or remove the weight", printable(weight.name)));
  }
  for (const std::string& wire : wires) {
    if (!wire.starts_with(prefix)) continue;
    const std::string term = wire.substr(prefix.size());
    if (options.literal("weights").find(term) != nullptr) continue;
    report_error("weights", fmt::format("the term '{}' has no weight", printable(term)),
                 fmt::format("add {} = 1 to 'weights'", printable(term)));
  }
  if (std::ranges::none_of(weights, [](const auto& weight) { return weight.value > 0; })) {
    report_error("weights", "no weight is above 0, so nothing would be learned",
                 "give at least one term a positive weight");
  }
}

/// Of the optimizer whose backward pass goes through the node. Gradients also gather while its
/// `update` is not due.
std::int64_t steps_in_an_update(const NodeSetup& setup) {
  const int optimizer = optimizer_behind(setup.flow, setup.node);
  if (optimizer < 0) return 1;
  const std::int64_t steps =
      setup.models.optimizer(optimizer).declared().options.integer("accumulate");
  for (const GraphNode& node : setup.flow.nodes) {
    if (node.pruned || node.spec->role != Role::update || node.optimizer != optimizer ||
        !node.every)
      continue;
    const Expr& interval = node.every->interval;
    if (node.every->optimizer >= 0 || interval.kind != Expr::Kind::constant) continue;
    const auto due = std::max<std::int64_t>(1, std::llround(std::ceil(interval.value.number())));
    return (steps + due - 1) / due * due;
  }
  return steps;
}

class BalancerNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "balancer",
            .help = "Combines losses so that their weights, not their scales, share the gradient",
            .inputs = {{.name = "at",
                        .help = "The tensor [batch, ...] that all terms are computed from",
                        .gradient = Gradient::target},
                       {.name = "terms",
                        .help = "The losses by name; one that has no value is left out",
                        .optional = true,
                        .group = true,
                        .gradient = Gradient::root}},
            .outputs = replicated(
                {{"loss", "The weighted sum, whose gradient at `at` is the balanced one"},
                 {"norms", "Each term's average gradient norm, in the order of `weights`"}}),
            .options = {{.name = "weights",
                         .kind = OptionKind::number_table,
                         .help = "Each term's share of the gradient, relative to the others",
                         .range = at_least(0)},
                        {"decay", OptionKind::number,
                         "The moving average of the norms has this decay", 0.999, between(0, 1)}},
            .placement = Placement::step,
            .role = Role::balancer,
            .effects = {Effect::keeps_state},
            .check = check_balancer};
  }

  explicit BalancerNode(const NodeSetup& setup)
      : scale_(setup),
        balancer_(read_balancer_weights(setup.options), setup.options.number("decay"),
                  steps_in_an_update(setup), setup.device),
        retains_tape_(setup.node.retains_tape) {
    if (const int optimizer = optimizer_behind(setup.flow, setup.node); optimizer >= 0)
      setup.models.optimizer(optimizer).set_unit(static_cast<double>(steps_in_an_update(setup)));
  }

  void run(Call& call) override {
    const Tensor target = call.in("at").tensor();
    if (target.requires_grad()) {
      for (const auto& [name, tensor] : balancer_.state()) call.will_change(tensor);
    }
    call.out("loss",
             balancer_.balance(target, call.group("terms"), retains_tape_, scale_(), call.share()));
    call.out("norms", balancer_.norms());
  }

  [[nodiscard]] TensorMap state() const override { return balancer_.state(); }

 private:
  InnerScale scale_;
  Balancer balancer_;
  bool retains_tape_;
};

const Register<BalancerNode> balancer_type;

}  // namespace
}  // namespace flowrun
