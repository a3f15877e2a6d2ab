#include <ATen/ATen.h>

#include <algorithm>

#include "runtime/batch_share.h"
#include "runtime/node.h"
#include "runtime/ranks.h"
#include "runtime/registry.h"
#include "runtime/transfer.h"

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

  explicit SetNode(const NodeSetup& setup)
      : reads_nodes_(std::ranges::any_of(setup.node.wires, reads_a_wire, &Wire::expr)) {}

  void run(Call& call) override {
    const std::vector<double> numbers = agreed_numbers(call);
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      const auto& [name, value] = call.inputs()[i];
      // A double cannot hold every whole number.
      const Value agreed = value.is_scalar() && value.number() == numbers[i] ? value : numbers[i];
      if (!call.set_state(name, agreed)) {
        call.warn("state." + name + " keeps its value, because the new one is not finite");
      }
    }
  }

 private:
  /// Rank 0's, with one wait for the device and one exchange.
  [[nodiscard]] std::vector<double> agreed_numbers(const Call& call) const {
    std::vector<Tensor> each;
    for (const auto& [name, value] : call.inputs()) {
      const bool on_device = value.is_one_number() && value.is_tensor() && !value.tensor().is_cpu();
      each.push_back(on_device ? value.tensor().detach().reshape({}).to(at::kDouble)
                               : at::scalar_tensor(value.number(), at::kDouble));
    }
    const Tensor numbers = at::stack(to_host(each));
    if (reads_nodes_ && call.batch_share().split()) call.ranks().broadcast(numbers);
    return {numbers.data_ptr<double>(), numbers.data_ptr<double>() + numbers.numel()};
  }

  bool reads_nodes_;  ///< Clocks, state and draws are the same on all ranks.
};

const Register<SetNode> set_type;

}  // namespace
}  // namespace flowrun
