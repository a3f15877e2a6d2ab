#include "runtime/batch_share.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class SetNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "set",
            .help = "Writes [state] values, which nodes below and later steps read.",
            .any_inputs = PortSpec{.help = "The new value of the state of that name.",
                                   .gradient = Gradient::stops,
                                   .spread = Spread::replicated},
            .placement = Placement::step,
            .role = Role::set,
            .effects = {Effect::mutates}};
  }

  void run(Call& call) override {
    for (const auto& [name, value] : call.inputs()) {
      const Value agreed =
          call.batch_share().split() ? broadcast_number(value.number(), call.ranks()) : value;
      if (!call.set_state(name, agreed)) {
        call.warn("state." + name + " keeps its value, because the new one is not finite");
      }
    }
  }
};

const Register<SetNode> set_type;

}  // namespace
}  // namespace flowrun
