#include <algorithm>
#include <vector>

#include "core/diagnostic.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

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
            .role = Role::require,
            .effects = {Effect::mutates}};
  }

  explicit RequireNode(const NodeSetup& setup) : message_(setup.options.text("message")) {}

  void run(Call& call) override {
    if (call.in("condition").truth()) return;
    if (call.in_data_lane()) throw BadItem(message_);
    throw InputError(message_);
  }

 private:
  std::string message_;
};

const Register<RequireNode> require_type;

}  // namespace
}  // namespace flowrun
