#pragma once

#include <cstdint>
#include <vector>

#include "core/spec.h"
#include "nodes/layers/conv.h"
#include "nodes/layers/linear.h"

// What ASGAN's generator and discriminator share. Inside both, a signal is [batch, frames,
// channels].
namespace flowrun::asgan {

inline constexpr double leaky_slope = 0.1;
inline constexpr std::int64_t most_frames = 1024;
inline constexpr std::int64_t most_channels = 8192;

/// The features' shape and level, followed by a model's `own` options.
std::vector<OptionSpec> options_with(std::vector<OptionSpec> own);

/// As the option `equalized` says. Biases start at zero either way.
ConvWeightSettings style_weights(const Options& options, ConvWeightSettings own = {});

/// Zero padding keeps the length, or with a stride of 2 half of it, rounded up.
Conv1d frame_convolution(const Scope& scope, const Options& options, Conv1dSettings conv);

/// A pair of Kaiser-windowed low-pass filters for changing a signal's rate.
class Resampler {
 public:
  /// `cutoff` is a share of the Nyquist frequency at the higher rate.
  struct Filter {
    std::int64_t factor = 1;
    double cutoff = 0.5;
  };

  Resampler(const Scope& scope, Filter up, Filter down);

  /// Puts zeros between the frames, then filters.
  [[nodiscard]] Tensor up(const Tensor& signal) const;
  /// Filters, then keeps every n-th frame.
  [[nodiscard]] Tensor down(const Tensor& signal) const;

 private:
  std::int64_t up_factor_;
  std::int64_t down_factor_;
  Tensor up_taps_;
  Tensor down_taps_;
};

}  // namespace flowrun::asgan
