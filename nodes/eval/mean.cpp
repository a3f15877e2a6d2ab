#include <cmath>

#include "nodes/eval/running_means.h"
#include "runtime/exec/frame.h"
#include "runtime/ranks/sharded_values.h"
#include "runtime/registry.h"
#include "runtime/exec/session.h"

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
            .keeps_state = true,
            .collective = true,
            .reduces = true};
  }

  // Leaving out a non-finite value would make a broken model's score look good.
  explicit Mean(const NodeSetup& setup)
      : means_(setup.node.wires, RunningMeans::NonFinite::spoils_the_mean) {}

  void start(Call& /*call*/) override { means_.clear(); }

  void run(Call& call) override {
    const auto items = static_cast<double>(std::max<std::size_t>(call.frame().sources.size(), 1));
    for (const auto& [name, value] : call.inputs()) means_.add(name, value, items);
  }

  void finish(Call& call) override {
    for (const std::string& name : call.output_names()) {
      const std::optional<double> mean = means_.mean(name);
      if (!mean) continue;
      if (!std::isfinite(*mean)) {
        call.warn("the mean of '" + name + "' in flow '" + call.frame().pass().flow->name +
                  "' is not finite");
      }
      call.out(name, broadcast_number(*mean, call.frame().session().ranks()));
    }
  }

  [[nodiscard]] TensorMap state() const override { return means_.state(); }

 private:
  RunningMeans means_;
};

const Register<Mean> mean_type;

}  // namespace
}  // namespace flowrun
