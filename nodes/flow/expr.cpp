#include "runtime/registry.h"

namespace flowrun {
namespace {

class ExprNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "expr",
            .help = "Gives names to expressions. Each wire becomes an output.",
            .any_inputs = PortSpec{.help = "Any expression."},
            .outputs_from = Outputs::of_inputs};
  }

  void run(Call& call) override {
    for (const auto& [name, value] : call.inputs()) call.out(name, value);
  }
};

const Register<ExprNode> expr_type;

}  // namespace
}  // namespace flowrun
