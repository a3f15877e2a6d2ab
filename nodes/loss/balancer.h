#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/batch_share.h"
#include "runtime/ports.h"

namespace flowrun {

/// Combines losses so that each one's share of the gradient at a tensor is set by its weight,
/// whatever the loss's own scale: each gradient is divided by the moving average of its norm.
class Balancer {
 public:
  struct Weight {
    std::string name;
    double value = 0;
  };

  /// The balanced gradient is a sum over the items, so it is multiplied by the `accumulated_steps`
  /// that the optimizer will average. They then give the gradient of one large batch.
  Balancer(const std::vector<Weight>& weights, double decay, std::int64_t accumulated_steps,
           at::Device device);

  /// A number whose value is the weighted sum of `losses`, and whose gradient at `target`, which is
  /// [batch, ...], is the balanced one. A loss that is absent or constant has no share, and its
  /// average stays. Unless `retain_tape`, the tape between the losses and `target` is spent.
  /// The norms are those of all ranks' items.
  Tensor balance(const Tensor& target, const std::vector<NamedValue>& losses, bool retain_tape,
                 std::optional<double> loss_scale = {},
                 const BatchShare& batch = BatchShare::whole());

  /// The average norms in the order of the weights; 0 for a loss that has had no gradient yet.
  [[nodiscard]] Tensor norms() const;
  /// The float64 tensors that `balance` changes in place.
  [[nodiscard]] TensorMap state() const;

 private:
  struct Term {
    Weight weight;
    Tensor norm_sum;  ///< Decays, as does `count`.
    Tensor count;

    [[nodiscard]] Tensor average_norm() const;
    [[nodiscard]] Tensor inner_scale(double loss_scale) const;
  };
  struct Share {
    const Term* term;
    Tensor loss;
  };

  Tensor balanced_gradient(const Tensor& target, const std::vector<Share>& shares, bool retain_tape,
                           std::optional<double> loss_scale, const BatchShare& batch) const;

  std::vector<Term> terms_;
  double decay_;
  double accumulated_steps_;
};

}  // namespace flowrun
