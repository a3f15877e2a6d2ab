#pragma once

#include <cstdint>

#include "runtime/model.h"

namespace flowrun {

/// The weight and bias of a linear layer or a convolution in a style-based GAN. With an equalized
/// learning rate they are stored at unit size and scaled at each use, so that Adam moves all layers
/// equally fast.
class EqualizedWeights {
 public:
  struct Settings {
    bool equalized =
        true;  ///< Otherwise they are used as stored, and the weight starts as PyTorch's.
    double lr_scale = 1;      ///< Slows an equalized layer down.
    std::int64_t fan_in = 0;  ///< Where it is not what the shape gives.
    bool bias = true;
    Tensor initial_weight = {};
    Tensor initial_bias = {};  ///< Zeros if undefined.
  };

  EqualizedWeights(const Scope& scope, at::IntArrayRef shape, const Settings& settings);

  [[nodiscard]] Tensor weight() const;
  /// Undefined without a bias.
  [[nodiscard]] Tensor bias() const;
  [[nodiscard]] const Tensor& stored_weight() const { return weight_; }

  /// Over the last axis. A convolution's kernel must be 1.
  [[nodiscard]] Tensor linear(const Tensor& input) const;

 private:
  Tensor weight_;
  Tensor bias_;
  double weight_gain_ = 1;
  double bias_gain_ = 1;
};

}  // namespace flowrun
