#include <ATen/ATen.h>

#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class WeightNormNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "weight_norm",
            .help = "The L2 norm over those parameters of a model that an optimizer trains.",
            .outputs = replicated({{"norm", "One number"}}),
            .options = {{"model", OptionKind::model, "The model."}},
            .placement = Placement::step};
  }

  explicit WeightNormNode(const NodeSetup& setup) : model_(setup.options.text("model")) {}

  void run(Call& call) override {
    std::vector<Tensor> trained = call.model(model_).parameters();
    std::erase_if(trained, [](const Tensor& parameter) { return !parameter.requires_grad(); });
    call.out("norm",
             trained.empty() ? Value(0.0) : Value(at::stack(at::_foreach_norm(trained)).norm()));
  }

 private:
  std::string model_;
};

const Register<WeightNormNode> weight_norm_type;

}  // namespace
}  // namespace flowrun
