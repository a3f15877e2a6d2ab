#include "runtime/exec/frame.h"
#include "runtime/ranks/sharded_values.h"
#include "runtime/registry.h"
#include "runtime/exec/session.h"

namespace flowrun {
namespace {

class SetNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "set",
            .help = "Writes [state] values, which nodes below and later steps read.",
            .any_inputs = PortSpec{.help = "The new value of the state of that name.",
                                   .gradient = Gradient::stops},
            .placement = Placement::step,
            .mutates = true,
            .collective = true,
            .sets_state = true};
  }

  explicit SetNode(const NodeSetup& setup) : state_(&setup.session.state()) {}

  void run(Call& call) override {
    for (const auto& [name, value] : call.inputs()) {
      const BatchShare& share = call.frame().share;
      const Value agreed =
          share.split() ? broadcast_number(gather_batch(value, share).number(), share.ranks()) : value;
      if (!state_->set(name, agreed)) {
        call.warn("state." + name + " keeps its value, because the new one is not finite");
      }
    }
  }

 private:
  StateValues* state_;
};

const Register<SetNode> set_type;

}  // namespace
}  // namespace flowrun
