#include <ATen/ATen.h>

#include <cmath>

#include "runtime/registry.h"

namespace flowrun {
namespace {

class AgreementNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "agreement",
            .help =
                "How far the predictions for copies of the same items differ, and how unsure their "
                "mean is.",
            .inputs = {{"logits", "A list of [batch, classes], one for each copy"}},
            .outputs = batch_means(
                {{"divergence", "The mean KL divergence from their mean prediction to each"},
                 {"entropy", "The entropy of the mean prediction"}}),
            .placement = Placement::step};
  }

  void run(Call& call) override {
    const Tensor each = at::stack(call.in("logits").tensors()).log_softmax(-1, at::kFloat);
    const Tensor shared = each.logsumexp(0) - std::log(each.size(0));
    call.out("divergence", (shared.exp() * (shared - each)).sum(-1).mean());
    call.out("entropy", -(shared.exp() * shared).sum(-1).mean());
  }
};

const Register<AgreementNode> agreement_type;

}  // namespace
}  // namespace flowrun
