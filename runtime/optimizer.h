#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/graph.h"
#include "runtime/batch_share.h"
#include "runtime/model.h"
#include "runtime/precision.h"

namespace flowrun {

struct OptimizerSetup {
  const GraphOptimizer& declared;
  std::vector<ModelTensor> parameters;  ///< Named "<model>.<tensor>".
  bool scales_loss = false;             ///< A flow in fp16 uses it.
};

/// What all optimizers share: gathering gradients, refusing non-finite ones, accumulating and
/// clipping. A type adds the rule that turns gradients into a change of weights.
class Optimizer {
 public:
  /// The options that every type has, followed by its `own`.
  static std::vector<OptionSpec> options_with(std::vector<OptionSpec> own);

  explicit Optimizer(const OptimizerSetup& setup);
  virtual ~Optimizer() = default;

  [[nodiscard]] const GraphOptimizer& declared() const { return *declared_; }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] const std::vector<Tensor>& parameters() const { return parameters_; }
  [[nodiscard]] std::int64_t updates() const { return updates_.item<std::int64_t>(); }
  /// How often in a row `collect` has refused.
  [[nodiscard]] std::int64_t consecutive_skips() const {
    return consecutive_skips_.item<std::int64_t>();
  }
  /// The loss that `collect` last saw; NaN before that.
  [[nodiscard]] double last_loss() const { return last_loss_; }

  /// What a backward pass must multiply its loss by; 1 unless it `scales_loss`.
  [[nodiscard]] double loss_scale() const { return scale_ ? scale_->value() : 1; }
  [[nodiscard]] bool scales_loss() const { return scale_.has_value(); }

  /// The gradients that it holds and applies are the true ones divided by this; norms and clipping
  /// go by the true ones. A node whose gradient is a sum over the steps of an update sets it to
  /// their number, so that stored moments fit whichever `accumulate` a run resumes with.
  [[nodiscard]] double unit() const { return unit_; }
  void set_unit(double unit) { unit_ = unit; }

  /// Adds to this step's gradients: one for each parameter, undefined where it was not used. They
  /// carry the `loss_scale`, and `loss` does not.
  void add(const std::vector<Tensor>& gradients, const Tensor& loss);
  /// This step's gradients; empty when there are none.
  [[nodiscard]] const std::vector<Tensor>& gradients() const { return fresh_; }
  /// Moves this step's gradients to the pending ones, or drops them and returns false if they or
  /// their loss are not finite. This is the one time an update waits for the device. Steps count
  /// by their `items`.
  bool collect(const BatchShare& share = {}, std::int64_t items = 1);
  /// After a refusal: lowers the loss scale, and returns whether it could. A refusal for a mere
  /// `overflow` then does not count.
  bool back_off(bool overflow);
  /// Enough steps' gradients are pending.
  [[nodiscard]] bool ready() const;
  /// Applies the mean of the pending gradients, and returns its norm before clipping.
  Tensor update(double lr);

  /// Live tensors, restored in place after `expect`.
  [[nodiscard]] TensorMap state() const;
  /// Makes room for exactly the pending gradients that `stored` holds.
  void expect(const TensorMap& stored);

 protected:
  /// `used` indexes the parameters that `gradients` belong to, and whose layout they have.
  virtual void apply(const std::vector<std::size_t>& used, const std::vector<Tensor>& gradients,
                     double lr) = 0;
  [[nodiscard]] virtual TensorMap rule_state() const = 0;

 private:
  /// Counts a step's items in, and returns its weight relative to the first pending step.
  double weigh_step(std::int64_t items);

  const GraphOptimizer* declared_;
  std::vector<std::string> names_;
  std::vector<Tensor> parameters_;
  std::vector<double> lr_scales_;  ///< By parameter.
  std::vector<Tensor> fresh_;
  std::vector<Tensor> pending_;
  Tensor fresh_loss_;
  Tensor last_norm_;
  double last_loss_;
  double unit_ = 1;
  Tensor updates_;
  Tensor pending_steps_;
  Tensor pending_items_;  ///< Of the first pending step, and of all; undefined without any.
  Tensor consecutive_skips_;
  std::optional<LossScale> scale_;
};

}  // namespace flowrun
