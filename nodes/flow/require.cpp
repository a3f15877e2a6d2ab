#include <algorithm>
#include <vector>

#include "core/diagnostic.h"
#include "core/expr/fold.h"
#include "core/plan/reads.h"
#include "runtime/exec/frame.h"
#include "runtime/registry.h"
#include "runtime/exec/session.h"

namespace flowrun {
namespace {

/// Whether a rehearsal, which forces all conditions and updates, gives the node the turn and the
/// inputs that the real step will. An evaluation may come after any amount of training.
bool is_rehearsed_truly(const GraphFlow& flow, const GraphNode& asked, bool evaluation) {
  std::vector<bool> truly;
  const auto reads_truly = [&](const Expr* expr) {
    bool all = true;
    for_each_part(*expr, [&](const Expr& part) {
      if (part.kind == Expr::Kind::updates || part.kind == Expr::Kind::state) all = false;
      if (part.kind == Expr::Kind::wire && part.index < std::ssize(truly) && !truly[part.index])
        all = false;
    });
    return all;
  };
  for (const GraphNode& node : flow.nodes) {
    const bool forced = (node.when && !constant_truth(*node.when).has_value()) || node.every ||
                        node.spec->steps_optimizer;
    const bool applies_model = node.spec->outputs_from == Outputs::of_method;
    truly.push_back(
        !forced && !(evaluation && applies_model) &&
        std::ranges::all_of(node.needs, [&](int need) -> bool { return truly[need]; }) &&
        std::ranges::all_of(expressions_of(node), reads_truly));
    if (&node == &asked) break;
  }
  return truly.back();
}

class RequireNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "require",
            .help =
                "Stops the run unless a condition holds. Above `batch`, the item is a bad file "
                "instead.",
            .inputs = {{.name = "condition", .help = "One flag.", .gradient = Gradient::stops}},
            .options = {{.name = "message",
                         .kind = OptionKind::text,
                         .help = "What is wrong, and how to mend it.",
                         .harmless = true}},
            .mutates = true};
  }

  explicit RequireNode(const NodeSetup& setup)
      : declared_(&setup.node), message_(setup.options.text("message")) {}

  void run(Call& call) override {
    if (call.in("condition").truth()) return;
    const Pass& pass = call.frame().pass();
    if (pass.session->rehearsing() && !is_rehearsed_truly(*pass.flow, *declared_, pass.evaluation))
      return;
    if (call.frame().item) throw BadItem(message_);
    throw InputError(message_);
  }

 private:
  const GraphNode* declared_;
  std::string message_;
};

const Register<RequireNode> require_type;

}  // namespace
}  // namespace flowrun
