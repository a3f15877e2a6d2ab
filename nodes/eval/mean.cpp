#include <cmath>

#include "nodes/eval/running_means.h"
#include "runtime/batch_share.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class Mean : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "mean",
            .help = "Averages each wire over all steps, and yields when the flow ends.",
            .any_inputs =
                PortSpec{.help = "A number or a tensor. Each step counts by its batch's size.",
                         .optional = true,
                         .gradient = Gradient::stops},
            .outputs_from = Outputs::of_inputs,
            .placement = Placement::step,
            .role = Role::reduce,
            .effects = {Effect::keeps_state}};
  }

  // Leaving out a non-finite value would make a broken model's score look good.
  explicit Mean(const NodeSetup& setup)
      : flow_(setup.flow.name),
        means_(setup.node.wires, RunningMeans::NonFinite::spoils_the_mean) {}

  void start(Call& /*call*/) override { means_.clear(); }

  void run(Call& call) override {
    const auto items = static_cast<double>(std::max<std::size_t>(call.sources().size(), 1));
    for (const auto& [name, value] : call.inputs()) means_.add(name, value, items, call.share());
  }

  void finish(Call& call) override {
    for (const std::string& name : call.output_names()) {
      const std::optional<double> mean = means_.mean(name);
      if (!mean) continue;
      if (!std::isfinite(*mean)) {
        call.warn("the mean of '" + name + "' in flow '" + flow_ + "' is not finite");
      }
      call.out(name, broadcast_number(*mean, call.ranks()));
    }
  }

  [[nodiscard]] TensorMap state() const override { return means_.state(); }

 private:
  std::string flow_;
  RunningMeans means_;
};

const Register<Mean> mean_type;

}  // namespace
}  // namespace flowrun
