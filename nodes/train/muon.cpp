#include <ATen/ATen.h>

#include <cmath>

#include "nodes/train/adam.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

/// Brings the singular values near 1 by Newton-Schulz steps, with the coefficients of Jordan et al.
Tensor orthogonalized(const Tensor& matrix) {
  if (matrix.size(0) > matrix.size(1)) return orthogonalized(matrix.t()).t();
  constexpr int rounds = 5;
  Tensor x = matrix / matrix.norm().clamp_min(1e-20);
  for (int round = 0; round < rounds; ++round) {
    const Tensor gram = x.mm(x.t());
    x = at::addmm(x, at::addmm(gram, gram, gram, /*beta=*/-4.775, /*alpha=*/2.0315), x,
                  /*beta=*/3.4445);
  }
  return x;
}

/// Steps each matrix along its orthogonalized Nesterov momentum, and all else as AdamW does.
class Muon : public Adam {
 public:
  static OptimizerSpec spec() {
    OptimizerSpec spec = spec_with(
        "muon", "Orthogonalizes the momentum of matrices and kernels, and is AdamW for the rest.",
        0);
    spec.options.push_back({"momentum", OptionKind::number,
                            "How slowly the matrices' momentum forgets.", 0.95, between(0, 1)});
    spec.options.push_back({"with_adam", OptionKind::texts,
                            R"(Parts whose matrices AdamW steps too, as in ["net.embed"].)",
                            Literal::List{}});
    return spec;
  }

  explicit Muon(const OptimizerSetup& setup) : Muon(setup, matrices_of(setup)) {}

 protected:
  void apply(const std::vector<std::size_t>& used, const std::vector<Tensor>& gradients,
             double lr) override {
    Adam::apply(used, gradients, lr);
    const at::NoGradGuard no_grad;
    const double memory = declared().options.number("momentum");
    const double decay = declared().options.number("decay");
    for (std::size_t place = 0; place < used.size(); ++place) {
      const std::size_t i = used[place];
      if (!momenta_[i].defined()) continue;
      momenta_[i].lerp_(gradients[place], 1 - memory);
      const Tensor direction =
          orthogonalized(gradients[place].lerp(momenta_[i], memory).flatten(1));
      // This gives the step the RMS of a typical one of Adam, so one rate serves both.
      const double size = 0.2 * std::sqrt(std::max(direction.size(0), direction.size(1)));
      const Tensor& weight = parameters()[i];
      if (decay > 0 && decays(i)) weight.mul_(1 - (lr * decay));
      weight.sub_(direction.reshape(weight.sizes()), lr * size);
    }
  }

  [[nodiscard]] TensorMap rule_state() const override {
    TensorMap tensors = Adam::rule_state();
    for (std::size_t i = 0; i < momenta_.size(); ++i) {
      if (momenta_[i].defined()) tensors[names()[i] + ".momentum_buffer"] = momenta_[i];
    }
    return tensors;
  }

 private:
  Muon(const OptimizerSetup& setup, const std::vector<bool>& matrices)
      : Adam(setup, Decay::decoupled, matrices), momenta_(matrices.size()) {
    for (std::size_t i = 0; i < matrices.size(); ++i) {
      if (matrices[i]) momenta_[i] = at::zeros_like(parameters()[i].detach());
    }
  }

  /// A narrow weight, such as a depthwise kernel or a gain, mixes too few channels to count.
  static std::vector<bool> matrices_of(const OptimizerSetup& setup) {
    constexpr std::int64_t narrowest = 16;
    const std::vector<bool> with_adam = listed_in("with_adam", setup);
    std::vector<bool> matrices;
    for (std::size_t i = 0; i < with_adam.size(); ++i) {
      const Tensor& weight = setup.parameters[i].tensor;
      matrices.push_back(!with_adam[i] && weight.dim() >= 2 &&
                         std::min(weight.size(0), weight.size(1)) >= narrowest);
    }
    return matrices;
  }

  std::vector<Tensor> momenta_;  ///< Undefined where AdamW steps.
};

const Register<Muon> muon_type;

}  // namespace
}  // namespace flowrun
