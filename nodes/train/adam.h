#pragma once

#include <string>
#include <vector>

#include "runtime/optimizer.h"

namespace flowrun {

/// Adam through LibTorch's fused kernels, which pass over each weight once.
class Adam : public Optimizer {
 public:
  /// Decoupled decay shrinks the weights directly, as in AdamW.
  enum class Decay { in_gradient, decoupled };

  static OptimizerSpec spec_with(std::string type, std::string help, double default_decay);

  /// `left_out` marks the parameters that a derived rule steps by itself; it may be empty.
  Adam(const OptimizerSetup& setup, Decay decay, const std::vector<bool>& left_out = {});

 protected:
  /// For each parameter, whether it lies in one of the parts that this option lists.
  static std::vector<bool> listed_in(const std::string& option, const OptimizerSetup& setup);

  void apply(const std::vector<std::size_t>& used, const std::vector<Tensor>& gradients,
             double lr) override;
  [[nodiscard]] TensorMap rule_state() const override;
  [[nodiscard]] bool decays(std::size_t parameter) const { return !without_decay_[parameter]; }

 private:
  /// Steps those of the parameters that have weight decay, or those that have none.
  void step(const std::vector<std::size_t>& used, const std::vector<Tensor>& all_gradients,
            double lr, bool with_decay);

  /// Undefined for a parameter that is left out.
  struct Moments {
    Tensor mean;
    Tensor square;
    Tensor step;
  };

  Decay decay_;
  std::vector<bool> without_decay_;
  std::vector<Moments> moments_;
};

}  // namespace flowrun
