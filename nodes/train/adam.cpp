#include <ATen/ATen.h>

#include "runtime/model_parts.h"
#include "runtime/optimizer.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

OptimizerSpec adam_spec(std::string type, std::string help, double default_decay) {
  return {
      .type = std::move(type),
      .help = std::move(help),
      .options = Optimizer::options_with(
          {{"betas", OptionKind::numbers, "How slowly the two moments forget.",
            Literal::List{0.9, 0.999}, between(0, 1)},
           {"eps", OptionKind::number, "It is added to the denominator", 1e-8, above(0)},
           {"decay", OptionKind::number, "Weight decay.", default_decay, at_least(0)},
           {"no_decay", OptionKind::texts,
            R"(Parts of the models without weight decay, as in ["net.pos_embed"].)",
            Literal::List{}}}),
      .check = [](const Options& options, const auto& /*wires*/, const ReportError& report_error) {
        const std::vector<double> betas = options.numbers("betas");
        if (betas.size() != 2 || betas[0] == 1 || betas[1] == 1) {
          report_error("betas",
                       "betas must be two numbers below 1, not " + options.literal("betas").str(),
                       "write, for example, betas = [0.9, 0.999]");
        }
      }};
}

/// Adam through LibTorch's fused kernels, which pass over each weight once.
template <bool DecoupledDecay>
class Adam : public Optimizer {
 public:
  static OptimizerSpec spec() {
    return DecoupledDecay
               ? adam_spec("adamw", "Adam whose weight decay shrinks the weights directly.", 0.01)
               : adam_spec("adam", "Adam; weight decay is added to the gradients.", 0);
  }

  explicit Adam(const OptimizerSetup& setup)
      : Optimizer(setup), decays_(setup.parameters.size(), true) {
    const Options& options = declared().options;
    for (const std::string& part : options.texts("no_decay")) {
      expect_part(part, options.literal("no_decay").where, setup.parameters, options);
      for (std::size_t i = 0; i < decays_.size(); ++i)
        decays_[i] = decays_[i] && !lies_in_part(names()[i], part);
    }
    for (const Tensor& parameter : parameters()) {
      const Tensor weight = parameter.detach();
      moments_.push_back({at::zeros_like(weight), at::zeros_like(weight),
                          at::zeros({}, weight.options().dtype(at::kFloat))});
    }
  }

 protected:
  void apply(const std::vector<std::size_t>& used, const std::vector<Tensor>& gradients,
             double lr) override {
    for (const bool decays : {true, false}) step(used, gradients, lr, decays);
  }

  [[nodiscard]] TensorMap rule_state() const override {
    TensorMap tensors;
    for (std::size_t i = 0; i < moments_.size(); ++i) {
      tensors[names()[i] + ".exp_avg"] = moments_[i].mean;
      tensors[names()[i] + ".exp_avg_sq"] = moments_[i].square;
      tensors[names()[i] + ".step"] = moments_[i].step;
    }
    return tensors;
  }

 private:
  /// Steps those of the parameters that have weight decay, or those that have none.
  void step(const std::vector<std::size_t>& used, const std::vector<Tensor>& all_gradients,
            double lr, bool decays) {
    std::vector<Tensor> weights;
    std::vector<Tensor> gradients;
    std::vector<Tensor> means;
    std::vector<Tensor> squares;
    std::vector<Tensor> steps;
    for (std::size_t place = 0; place < used.size(); ++place) {
      const std::size_t i = used[place];
      if (decays_[i] != decays) continue;
      weights.push_back(parameters()[i]);
      gradients.push_back(all_gradients[place]);
      means.push_back(moments_[i].mean);
      squares.push_back(moments_[i].square);
      steps.push_back(moments_[i].step);
    }
    if (weights.empty()) return;
    at::_foreach_add_(steps, 1);
    const Options& options = declared().options;
    const std::vector<double> betas = options.numbers("betas");
    const auto kernel =
        DecoupledDecay ? at::_ops::_fused_adamw_::call : at::_ops::_fused_adam_::call;
    const double decay = options.number("decay") / (DecoupledDecay ? 1 : unit());
    kernel(weights, gradients, means, squares, {}, steps, lr, betas[0], betas[1],
           decays ? decay : 0, options.number("eps") / unit(), /*amsgrad=*/false,
           /*maximize=*/false, {}, {});
    // The fused kernels leave versions alone, which would hide a backward through changed weights.
    for (const Tensor& weight : weights) weight.unsafeGetTensorImpl()->bump_version();
  }

  struct Moments {
    Tensor mean;
    Tensor square;
    Tensor step;
  };

  std::vector<Moments> moments_;
  std::vector<bool> decays_;
};

const Register<Adam<false>> adam_type;
const Register<Adam<true>> adamw_type;

}  // namespace
}  // namespace flowrun
