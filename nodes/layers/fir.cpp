#include "nodes/layers/fir.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>

#include "nodes/layers/constant_cache.h"
#include "nodes/layers/full_precision.h"

namespace flowrun {
namespace {

/// The filter's gradient is the same filter with other padding. Autograd's own second derivative
/// of a depthwise convolution would loop over the channels.
struct BinomialBlur : torch::autograd::Function<BinomialBlur> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input,
                        std::int64_t before, std::int64_t after, double gain) {
    context->saved_data["padding"] = std::vector{before, after};
    context->saved_data["gain"] = gain;
    const FullPrecision full_precision;
    const std::int64_t channels = input.size(1);
    static ConstantCache<std::tuple<std::int64_t, double, at::ScalarType>> filters;
    const Tensor filter = filters.get({channels, gain, input.scalar_type()}, input.device(), [&] {
      const Tensor taps = at::tensor({1.F, 3.F, 3.F, 1.F});
      return at::outer(taps * (gain / 64), taps).repeat({channels, 1, 1, 1}).to(input.dtype());
    });
    const std::int64_t both = std::max(before, after);
    const Tensor full = at::conv2d(input.contiguous(at::MemoryFormat::ChannelsLast), filter, {}, 1,
                                   both, 1, channels);
    const auto trimmed = [&](const Tensor& map, std::int64_t axis) {
      return map.narrow(axis, both - before, input.size(axis) + before + after - 3);
    };
    return trimmed(trimmed(full, 2), 3).contiguous(at::MemoryFormat::ChannelsLast);
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& gradients) {
    const std::vector<std::int64_t> padding = context->saved_data["padding"].toIntVector();
    return {
        apply(gradients[0], 3 - padding[0], 3 - padding[1], context->saved_data["gain"].toDouble()),
        {},
        {},
        {}};
  }
};

}  // namespace

Tensor binomial_blur(const Tensor& input, std::int64_t before, std::int64_t after, double gain) {
  // The taps are exact in 16 bits, but the CPU is slow with those.
  return BinomialBlur::apply(input.is_cpu() ? input.to(at::kFloat) : input, before, after, gain)
      .to(input.dtype());
}

}  // namespace flowrun
