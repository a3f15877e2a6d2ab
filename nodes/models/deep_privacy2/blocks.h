#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/spec.h"
#include "nodes/layers/convolution.h"
#include "nodes/layers/linear.h"

// The parts that DeepPrivacy2's generator and discriminator share.
namespace flowrun::deep_privacy2 {

enum class Resampling { none, down, up };

/// A leaky ReLU that keeps the signal's size.
Tensor activated(const Tensor& signal);

/// A convolution with a weight [out, in, k, k] for k of 1 or 3, which halves or doubles the sides
/// through the binomial filter.
/// The way up takes no bias and no limit.
Tensor convolve_resampling(const Tensor& input, const Tensor& weight, Resampling resampling,
                           const Tensor& bias = {}, const PlanarFusion& fusion = {});

/// `condition` where the mask is 1 and `filling` elsewhere. With `by_hole`, the filling's gradient
/// is divided by its hole's share of the image, so that small holes count as much as large ones.
Tensor pasted(const Tensor& condition, const Tensor& mask, const Tensor& filling, bool by_hole);

struct ConvSettings {
  std::int64_t kernel = 3;
  Resampling resampling = Resampling::none;
  bool activates = true;
  double gain = 1;
  bool bias = true;
  std::optional<double> clamp = {};
  bool normalizes = false;
  std::int64_t style_width = 0;  ///< Above 0, w scales and shifts each input channel.
};

class Conv {
 public:
  Conv(const Scope& scope, std::int64_t in, std::int64_t out, const ConvSettings& settings);

  Tensor operator()(const Tensor& signal, const Tensor& w = {}) const;

 private:
  [[nodiscard]] Tensor forward(Tensor signal, const Tensor& w) const;

  struct Style {
    Linear scale;
    Linear shift;
  };

  ConvSettings settings_;
  ConvWeights weights_;
  LayerProbe probe_;
  std::optional<Style> style_;
};

class ResidualBlock {
 public:
  /// `settings` are those of the second convolution, apart from a resampling downwards.
  ResidualBlock(const Scope& scope, std::int64_t in, std::int64_t out, const ConvSettings& settings,
                bool linear_skip);

  Tensor operator()(const Tensor& signal, const Tensor& w = {}) const;

 private:
  Conv first_;
  Conv second_;
  Conv skip_;
};

/// The sizes that both networks derive from their options.
struct Pyramid {
  explicit Pyramid(const Options& options);

  /// The options that it reads, followed by the model's `own`.
  static std::vector<OptionSpec> options_with(std::int64_t base_width, std::int64_t smallest,
                                              std::vector<OptionSpec> own);
  /// Returns whether those options are sound.
  static bool check(const Options& options, const ReportError& report_error);

  [[nodiscard]] std::int64_t width_at(std::int64_t level) const;
  [[nodiscard]] std::vector<ResidualBlock> down_path(const Scope& scope, bool linear_skip) const;
  /// `image` if there is one, `condition`, `mask` and `extra`, joined along the channels.
  [[nodiscard]] Tensor joined_inputs(const Ports& ports) const;

  std::int64_t height;
  std::int64_t width;
  std::int64_t extra_channels;
  std::int64_t base_width;
  std::int64_t most_width;
  double clamp;
  std::int64_t levels = 1;
};

/// The ports `condition`, `mask` and `extra`, after the model's `own`.
std::vector<PortSpec> condition_ports(std::vector<PortSpec> own);

}  // namespace flowrun::deep_privacy2
