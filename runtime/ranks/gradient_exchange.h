#pragma once

#include <torch/csrc/autograd/function.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "runtime/batch_share.h"

namespace flowrun {

/// Sums one optimizer's gradients over the ranks, in buckets that leave as soon as the backward
/// pass has filled them. In a list of gradients, those that a parameter lacks are undefined.
class GradientExchange {
 public:
  static constexpr std::size_t usual_bucket_bytes = std::size_t{32} << 20U;

  /// A list that goes into this rank's part of the sum, times `factor`. It may be empty.
  struct Term {
    std::vector<Tensor> gradients;
    double factor = 1;
  };

  struct Sums {
    std::vector<Tensor> gradients;  ///< All are defined.
    Tensor loss;                    ///< The mean over the whole batch.
    Tensor used;                    ///< For each parameter, 0 if no rank had a gradient for it.
  };

  GradientExchange(std::vector<Tensor> parameters, std::vector<Term> terms, BatchShare share,
                   std::size_t bucket_bytes = usual_bucket_bytes);

  /// Calls `differentiate`, which runs the backward pass from `loss`. What it returns is one more
  /// term.
  std::vector<Tensor> during(const std::function<std::vector<Tensor>()>& differentiate,
                             const Tensor& loss, double factor);
  /// Sends all that has not left yet. Nothing else may be exchanged between `during` and this.
  void send_rest(const Tensor& own_loss);
  [[nodiscard]] Sums finish();

 private:
  struct Bucket {
    std::vector<std::size_t> members;
    at::ScalarType type;
    Tensor flat = {};
    std::function<void()> wait = {};
  };

  void take(std::size_t parameter, const Tensor& gradient);
  void survey_backward_pass();
  void send(Bucket& bucket, const Tensor& tail = {});

  std::vector<Tensor> parameters_;
  std::vector<Term> terms_;
  BatchShare share_;
  std::vector<Bucket> buckets_;  ///< The last is of float32, and also carries the loss.
  std::size_t sent_ = 0;
  std::vector<bool> awaited_;  ///< By parameter; empty before the first gradient.
  std::vector<const torch::autograd::Node*> other_exchanges_;
};

}  // namespace flowrun
