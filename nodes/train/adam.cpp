#include "nodes/train/adam.h"

#include <ATen/ATen.h>

#include "runtime/model_parts.h"
#include "runtime/registry.h"

namespace flowrun {

OptimizerSpec Adam::spec_with(std::string type, std::string help, double default_decay) {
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

Adam::Adam(const OptimizerSetup& setup, Decay decay, const std::vector<bool>& left_out)
    : Optimizer(setup),
      decay_(decay),
      without_decay_(listed_in("no_decay", setup)),
      moments_(parameters().size()) {
  for (std::size_t i = 0; i < moments_.size(); ++i) {
    if (!left_out.empty() && left_out[i]) continue;
    const Tensor weight = parameters()[i].detach();
    moments_[i] = {at::zeros_like(weight), at::zeros_like(weight),
                   at::zeros({}, weight.options().dtype(at::kFloat))};
  }
}

std::vector<bool> Adam::listed_in(const std::string& option, const OptimizerSetup& setup) {
  const Options& options = setup.declared.options;
  std::vector<bool> listed(setup.parameters.size());
  for (const std::string& part : options.texts(option)) {
    expect_part(part, options.literal(option).where, setup.parameters, options);
    for (std::size_t i = 0; i < listed.size(); ++i)
      listed[i] = listed[i] || lies_in_part(setup.parameters[i].name, part);
  }
  return listed;
}

void Adam::apply(const std::vector<std::size_t>& used, const std::vector<Tensor>& gradients,
                 double lr) {
  for (const bool with_decay : {true, false}) step(used, gradients, lr, with_decay);
}

TensorMap Adam::rule_state() const {
  TensorMap tensors;
  for (std::size_t i = 0; i < moments_.size(); ++i) {
    if (!moments_[i].mean.defined()) continue;
    tensors[names()[i] + ".exp_avg"] = moments_[i].mean;
    tensors[names()[i] + ".exp_avg_sq"] = moments_[i].square;
    tensors[names()[i] + ".step"] = moments_[i].step;
  }
  return tensors;
}

void Adam::step(const std::vector<std::size_t>& used, const std::vector<Tensor>& all_gradients,
                double lr, bool with_decay) {
  std::vector<Tensor> weights;
  std::vector<Tensor> gradients;
  std::vector<Tensor> means;
  std::vector<Tensor> squares;
  std::vector<Tensor> steps;
  for (std::size_t place = 0; place < used.size(); ++place) {
    const std::size_t i = used[place];
    if (decays(i) != with_decay || !moments_[i].mean.defined()) continue;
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
  const bool decoupled = decay_ == Decay::decoupled;
  const auto kernel = decoupled ? at::_ops::_fused_adamw_::call : at::_ops::_fused_adam_::call;
  const double decay = options.number("decay") / (decoupled ? 1 : unit());
  kernel(weights, gradients, means, squares, {}, steps, lr, betas[0], betas[1],
         with_decay ? decay : 0, options.number("eps") / unit(), /*amsgrad=*/false,
         /*maximize=*/false, {}, {});
  // The fused kernels leave versions alone, which would hide a backward through changed weights.
  for (const Tensor& weight : weights) weight.unsafeGetTensorImpl()->bump_version();
}

namespace {

template <Adam::Decay Kind>
class AdamType : public Adam {
 public:
  static OptimizerSpec spec() {
    return Kind == Decay::decoupled
               ? spec_with("adamw", "Adam whose weight decay shrinks the weights directly.", 0.01)
               : spec_with("adam", "Adam; weight decay is added to the gradients.", 0);
  }

  explicit AdamType(const OptimizerSetup& setup) : Adam(setup, Kind) {}
};

const Register<AdamType<Adam::Decay::in_gradient>> adam_type;
const Register<AdamType<Adam::Decay::decoupled>> adamw_type;

}  // namespace
}  // namespace flowrun
