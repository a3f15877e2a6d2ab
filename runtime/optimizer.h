#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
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

class GradientExchange;

/// A step whose gradients an optimizer takes in. It counts by its items.
struct GradientStep {
  std::int64_t number = 0;
  std::vector<std::string> sources = {};

  [[nodiscard]] std::int64_t items() const {
    return std::max<std::int64_t>(1, std::ssize(sources));
  }
};

/// What all optimizers share: gathering gradients, refusing non-finite ones, accumulating and
/// clipping. A type adds the rule that turns gradients into a change of weights.
class Optimizer {
 public:
  /// The options that every type has, followed by its `own`.
  static std::vector<OptionSpec> options_with(std::vector<OptionSpec> own);

  explicit Optimizer(const OptimizerSetup& setup);
  virtual ~Optimizer();

  [[nodiscard]] const GraphOptimizer& declared() const { return *declared_; }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] const std::vector<Tensor>& parameters() const { return parameters_; }
  [[nodiscard]] std::int64_t updates() const { return updates_.item<std::int64_t>(); }
  /// Those whose gradients wait for an update.
  [[nodiscard]] std::int64_t pending_steps() const { return pending_steps_.item<std::int64_t>(); }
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
  void add(std::vector<Tensor> gradients, const Tensor& loss);
  /// The same for those that `differentiate` takes of `loss`, when they are the step's last and an
  /// update follows. If that is due, the ranks sum them as they come.
  void add_last(const std::function<std::vector<Tensor>()>& differentiate, const Tensor& loss,
                const GradientStep& step, const BatchShare& share);
  /// This step's gradients from this rank's items; empty when there are none.
  [[nodiscard]] const std::vector<Tensor>& gradients() const { return fresh_; }
  /// Those of the whole batch. Waits for the other ranks.
  [[nodiscard]] std::vector<Tensor> batch_gradients(const BatchShare& share) const;

  /// What follows `collect`.
  enum class Update { none, when_ready, now };

  struct Collected {
    bool dropped = false;  ///< This step's gradients or their loss were not finite.
    Tensor finite = {};    ///< Defined if only the device knows whether they were.
    std::vector<GradientStep> dropped_before = {};  ///< Earlier steps that the host learns of now.
  };

  /// Moves this step's gradients to the pending ones, unless they are not finite. Only when an
  /// update is due do the ranks exchange gradients, and does the host wait for the device.
  Collected collect(const GradientStep& step, const BatchShare& share, Update update);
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

  /// The part of `state` that differs between ranks: each holds its own part of the pending sums.
  [[nodiscard]] TensorMap own_state() const;
  /// For a checkpoint, on rank 0: the same with the ranks along a new first axis.
  [[nodiscard]] TensorMap gather_own_state(Ranks& ranks) const;
  /// Once rank 0 has restored a checkpoint, hands each rank its part.
  void scatter_own_state(Ranks& ranks);

 protected:
  /// `used` indexes the parameters that `gradients` belong to, and whose layout they have.
  virtual void apply(const std::vector<std::size_t>& used, const std::vector<Tensor>& gradients,
                     double lr) = 0;
  [[nodiscard]] virtual TensorMap rule_state() const = 0;

 private:
  /// Counted in, although the host has not seen yet whether it was finite.
  struct Unchecked {
    GradientStep step;
    Tensor counts;   ///< On the host: the step's number and items.
    Tensor verdict;  ///< On the device: its loss and the norm of its gradients.
  };

  /// Relative to the first pending step.
  [[nodiscard]] double weight_of(const GradientStep& step) const;
  void count_in(std::int64_t items);
  /// Takes a step's loss and norm, and returns whether both are finite.
  bool judge(const double* verdict);
  void add_to_pending(std::vector<Tensor> gradients, const GradientStep& step,
                      const BatchShare& share);
  [[nodiscard]] std::unique_ptr<GradientExchange> new_exchange(const GradientStep& step,
                                                               const BatchShare& share) const;
  /// Waits for the device, judges the unchecked steps, and returns `more` on the host.
  Tensor check_earlier_steps(const Tensor& more, Collected& collected);
  Collected collect_from_all_ranks(const GradientStep& step, const BatchShare& share,
                                   Update update);

  const GraphOptimizer* declared_;
  std::vector<std::string> names_;
  std::vector<Tensor> parameters_;
  std::vector<double> lr_scales_;  ///< By parameter.
  std::vector<Tensor> fresh_;
  std::vector<Tensor> pending_;
  std::vector<Unchecked> unchecked_;
  std::unique_ptr<GradientExchange> exchange_;  ///< Under way, with this step's gradients in it.
  std::int64_t newly_dropped_ = 0;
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
