#include <ATen/ATen.h>

#include <cmath>
#include <map>

#include "runtime/batch_share.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

/// "g.layers.3" for "g.layers.3.conv.weight": the model's part, and its number if it has one.
std::string layer_of(const std::string& parameter) {
  const auto end_of_part = [&](std::size_t from) {
    return std::min(parameter.size(), parameter.find('.', from + 1));
  };
  const std::size_t end = end_of_part(end_of_part(0));
  const bool numbered = end + 1 < parameter.size() && std::isdigit(parameter[end + 1]) != 0;
  return parameter.substr(0, numbered ? end_of_part(end) : end);
}

class GradientNormsNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "gradient_norms",
            .help =
                "Logs the norm of this step's gradient in each layer, as "
                "<flow>/<node>/<model>.<layer>. "
                "Put it between a `backward` and its `update`.",
            .options = {{"optimizer", OptionKind::optimizer, "Whose gradients to measure."},
                        {.name = "by",
                         .kind = OptionKind::text,
                         .help = "A model's outermost parts, numbered ones apart, or each tensor.",
                         .default_value = "layer",
                         .choices = {"layer", "parameter"}}},
            .placement = Placement::step,
            .effects = {Effect::observes}};
  }

  explicit GradientNormsNode(const NodeSetup& setup)
      : device_(setup.device),
        reporter_(&setup.reporter),
        optimizer_(&setup.models.optimizer(setup.node.optimizer)) {
    for (const std::string& name : optimizer_->names()) {
      tags_.push_back(setup.flow.name + "/" + setup.node.name + "/" +
                      (setup.options.text("by") == "layer" ? layer_of(name) : name));
    }
  }

  void run(Call& call) override {
    std::vector<Tensor> gradients = optimizer_->batch_gradients(call.batch_share());
    if (gradients.empty()) return;
    const Tensor zero = at::zeros({}, device_);
    for (Tensor& gradient : gradients) gradient = gradient.defined() ? gradient.norm() : zero;
    const Tensor norms = at::stack(gradients).to(at::kCPU, at::kDouble);
    std::map<std::string, double> by_tag;
    for (std::size_t index = 0; index < tags_.size(); ++index) {
      double& total = by_tag[tags_[index]];
      total = std::hypot(total, norms.data_ptr<double>()[index]);
    }
    for (const auto& [tag, norm] : by_tag) reporter_->log(tag, norm * optimizer_->unit());
  }

 private:
  at::Device device_;
  Reporter* reporter_;
  Optimizer* optimizer_;
  std::vector<std::string> tags_;
};

const Register<GradientNormsNode> gradient_norms_type;

}  // namespace
}  // namespace flowrun
