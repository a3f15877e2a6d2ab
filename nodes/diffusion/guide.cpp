#include <ATen/ATen.h>

#include "runtime/registry.h"

namespace flowrun {
namespace {

class GuideNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "guide",
        .help =
            "Classifier-free guidance: pushes a prediction away from the one without the "
            "condition.",
        .inputs = {{"conditional", "[batch, channels, ...]"},
                   {.name = "unconditional",
                    .help = "The prediction without the condition; a scale of 1 does not need it",
                    .optional = true}},
        .outputs = per_item(
            {{"value", "unconditional + scale * (conditional - unconditional), rescaled"}}),
        .options =
            {{"scale", OptionKind::number, "1 gives the conditional prediction", 1,
              between(-1e3, 1e3)},
             {"rescale", OptionKind::number,
              "How far its deviation over the channels is brought back to the conditional one's",
              0.7, between(0, 1)}},
        .placement = Placement::step};
  }

  explicit GuideNode(const NodeSetup& setup)
      : scale_(setup.options.number("scale")), rescale_(setup.options.number("rescale")) {}

  void run(Call& call) override {
    const Tensor conditional = call.in("conditional").tensor();
    if (scale_ == 1) {
      call.out("value", conditional);
      return;
    }
    if (call.in("unconditional").absent())
      throw InputError("a scale other than 1 needs the input 'unconditional'");
    const Tensor unconditional = call.in("unconditional").tensor();
    const Tensor guided = unconditional + (conditional - unconditional) * scale_;
    if (rescale_ == 0) {
      call.out("value", guided);
      return;
    }
    if (conditional.dim() < 2 || conditional.size(1) < 2)
      throw InputError("rescaling needs at least two channels; set rescale = 0");
    const auto deviation = [](const Tensor& y) {
      return y.std({1}, /*unbiased=*/true, /*keepdim=*/true);
    };
    const Tensor ratio = deviation(conditional) / deviation(guided).clamp_min(1e-20);
    call.out("value", guided * (ratio * rescale_ + (1 - rescale_)));
  }

 private:
  double scale_;
  double rescale_;
};

const Register<GuideNode> guide_type;

}  // namespace
}  // namespace flowrun
