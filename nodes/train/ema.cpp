#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>
#include <fmt/format.h>

#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class Ema : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "ema",
            .help = "Moves one model's weights a little towards another's: a moving average.",
            .inputs = {{.name = "decay",
                        .help = "The share of the old average that stays, from 0 to 1.",
                        .gradient = Gradient::stops}},
            .options = {{"from", OptionKind::model, "The model being trained."},
                        {"to", OptionKind::written_model, "The average, usually a `copy_of` it."},
                        {.name = "buffers",
                         .kind = OptionKind::text,
                         .help = "What becomes of buffers, such as codebooks.",
                         .default_value = "copy",
                         .choices = {"copy", "average", "leave"}}},
            .placement = Placement::step,
            .effects = {Effect::mutates}};
  }

  explicit Ema(const NodeSetup& setup) {
    const std::string& from = setup.options.text("from");
    const std::string& to = setup.options.text("to");
    const std::string& buffers = setup.options.text("buffers");
    const TensorMap sources = setup.models.model(from).state();
    for (const auto& [name, tensor, role] : setup.models.model(to).tensors()) {
      const auto source = sources.find(name);
      if (source == sources.end() || source->second.sizes() != tensor.sizes()) {
        throw InputError(fmt::format(
            "'{0}' and '{1}' differ in {2}; declare {1} with copy_of = \"{0}\"", from, to, name));
      }
      const bool is_buffer = role != ModelTensor::Role::parameter;
      if (is_buffer && buffers == "leave") continue;
      const bool copied = !tensor.is_floating_point() || (is_buffer && buffers == "copy");
      Pairs& pairs = copied ? copied_ : averaged_;
      pairs.from.push_back(source->second);
      pairs.to.push_back(tensor);
    }
  }

  void run(Call& call) override {
    const double decay = call.in("decay").number();
    if (!(decay >= 0 && decay <= 1)) {
      throw InputError(fmt::format("decay must be from 0 to 1, not {}", decay));
    }
    const at::NoGradGuard no_grad;
    if (!averaged_.to.empty()) at::_foreach_lerp_(averaged_.to, averaged_.from, 1 - decay);
    if (!copied_.to.empty()) at::_foreach_copy_(copied_.to, copied_.from);
  }

 private:
  struct Pairs {
    std::vector<Tensor> from;
    std::vector<Tensor> to;
  };

  Pairs averaged_;
  Pairs copied_;
};

const Register<Ema> ema_type;

}  // namespace
}  // namespace flowrun
