#include "core/diagnostic.h"
#include "runtime/frame.h"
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
            .options = {{"message", OptionKind::text, "What is wrong, and how to mend it."}},
            .mutates = true};
  }

  explicit RequireNode(const NodeSetup& setup) : message_(setup.options.text("message")) {}

  void run(Call& call) override {
    if (call.in("condition").truth()) return;
    if (call.frame().item) throw BadItem(message_);
    throw InputError(message_);
  }

 private:
  std::string message_;
};

const Register<RequireNode> require_type;

}  // namespace
}  // namespace flowrun
