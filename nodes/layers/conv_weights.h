#pragma once

#include <optional>

#include "runtime/model.h"

namespace flowrun {

/// How a weight is stored and how it starts. By default both weight and bias are PyTorch's, uniform
/// within 1 / sqrt(fan-in).
struct ConvWeightSettings {
  /// Learns a direction `weight_v` and a length `weight_g` for each index of `norm_axis`.
  bool weight_norm = false;
  /// Starts each index of the first axis at this length, and the bias at zero.
  std::optional<double> initial_gain = {};
  bool bias = true;
  /// Divides the weight by its largest singular value, under the names of PyTorch's
  /// `spectral_norm`.
  bool spectral_norm = false;
  /// An equalized learning rate: the weight is stored at unit size and scaled at each use, so that
  /// Adam moves all layers equally fast. The bias starts at zero.
  bool equalized = false;
  double lr_scale = 1;      ///< Slows an equalized layer down.
  std::int64_t fan_in = 0;  ///< For an equalized layer, where it is not what the shape gives.
  std::int64_t norm_axis = 0;
  bool zero_bias = false;
  Tensor initial_weight = {};
  Tensor initial_bias = {};
};

/// The weight and bias of a linear layer or a convolution of any kind.
class ConvWeights {
 public:
  ConvWeights(const Scope& scope, at::IntArrayRef shape, std::int64_t out_channels,
              const ConvWeightSettings& settings);

  /// In training, spectral norm first refines its estimate by one power iteration.
  [[nodiscard]] Tensor weight(const LayerCall& call = {}) const;
  /// What the stored weight of an equalized layer is multiplied by.
  [[nodiscard]] double scale() const { return weight_scale_; }
  /// Undefined without a bias.
  [[nodiscard]] Tensor bias() const;
  /// Before any norm or scale.
  [[nodiscard]] const Tensor& stored_weight() const { return stored_; }

 private:
  void add_weight(const Scope& scope, const Tensor& initial, const ConvWeightSettings& settings);
  [[nodiscard]] Tensor spectrally_normalized(bool refines) const;

  Tensor stored_;
  Tensor bias_;
  Tensor gain_;         ///< Undefined without weight norm.
  Tensor left_vector_;  ///< Undefined without spectral norm.
  Tensor right_vector_;
  std::int64_t norm_axis_;
  double weight_scale_ = 1;
  double bias_scale_ = 1;
};

}  // namespace flowrun
