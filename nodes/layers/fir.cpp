#include "nodes/layers/fir.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>

#include "nodes/kernels/blur/binomial.h"
#include "nodes/kernels/eligible.h"
#include "nodes/kernels/floats.h"
#include "nodes/layers/constant_cache.h"
#include "nodes/layers/full_precision.h"
#include "runtime/parallel.h"

namespace flowrun {
namespace {

/// Target pixel x is the sum over the taps of pixel x * down + tap - before of the source, whose
/// pixels are spread `up` apart. The adjoint has the same form, so derivatives of any order do too.
struct Blur {
  std::int64_t up;
  std::int64_t down;
  std::int64_t before;
  std::int64_t height;  ///< Of the target.
  std::int64_t width;
  double gain;
};

Tensor blurred_by_kernel(const Tensor& source, const Blur& blur) {
  const std::int64_t channels = source.size(1);
  const std::int64_t height = source.size(2);
  const std::int64_t length = source.size(3) * channels;
  Tensor output = at::empty({source.size(0), channels, blur.height, blur.width}, at::kFloat,
                            at::MemoryFormat::ChannelsLast);
  const std::vector<float> zeros(length);
  const auto blur_row = FLOWRUN_KERNEL(kernels::instruction_set(), kernels::blur_row);
  parallel_for(
      output.size(0) * blur.height, 16'384 / length, [&](std::int64_t begin, std::int64_t end) {
        std::vector<float> padded(((source.size(3) * blur.up) + 6) * channels);
        kernels::BlurRow row{
            {},      source.size(3), blur.up,   padded.data(), blur.before,
            nullptr, blur.width,     blur.down, channels,      static_cast<float>(blur.gain)};
        for (std::int64_t index = begin; index < end; ++index) {
          const float* image = kernels::floats_of(source) + (index / blur.height * height * length);
          for (std::int64_t tap = 0; tap < 4; ++tap) {
            const std::int64_t line = (index % blur.height * blur.down) + tap - blur.before;
            const bool exists = line >= 0 && line % blur.up == 0 && line / blur.up < height;
            row.sources[tap] = exists ? image + (line / blur.up * length) : zeros.data();
          }
          row.target = output.data_ptr<float>() + (index * blur.width * channels);
          blur_row(row);
        }
      });
  return output;
}

Tensor blurred_by_aten(const Tensor& source, const Blur& blur) {
  const FullPrecision full_precision;
  const std::int64_t channels = source.size(1);
  static ConstantCache<std::tuple<std::int64_t, double, at::ScalarType>> filters;
  const Tensor filter =
      filters.get({channels, blur.gain, source.scalar_type()}, source.device(), [&] {
        const Tensor taps = at::tensor({1.F, 3.F, 3.F, 1.F});
        return at::outer(taps * (blur.gain / 64), taps)
            .repeat({channels, 1, 1, 1})
            .to(source.dtype());
      });
  // Padded by at least what is needed at both ends, and then trimmed.
  const std::int64_t after = blur.down > 1 ? 0 : blur.height + 3 - blur.before - source.size(2);
  const std::int64_t both = blur.up > 1 ? 3 : std::max(blur.before, after);
  const Tensor full = blur.up > 1
                          ? at::conv_transpose2d(source, filter, {}, blur.up, 0, 0, channels)
                          : at::conv2d(source, filter, {}, blur.down, both, 1, channels);
  return full.narrow(2, both - blur.before, blur.height)
      .narrow(3, both - blur.before, blur.width)
      .contiguous(at::MemoryFormat::ChannelsLast);
}

/// Autograd's own second derivative of a depthwise convolution would loop over the channels.
struct BinomialBlur : torch::autograd::Function<BinomialBlur> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input, Blur blur) {
    context->saved_data["adjoint"] =
        std::vector{blur.down, blur.up, 3 - blur.before, input.size(2), input.size(3)};
    context->saved_data["gain"] = blur.gain;
    const Tensor source = input.contiguous(at::MemoryFormat::ChannelsLast);
    return kernels::eligible({input}) ? blurred_by_kernel(source, blur)
                                      : blurred_by_aten(source, blur);
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& gradients) {
    const std::vector<std::int64_t> sizes = context->saved_data["adjoint"].toIntVector();
    return {apply(gradients[0], Blur{sizes[0], sizes[1], sizes[2], sizes[3], sizes[4],
                                     context->saved_data["gain"].toDouble()}),
            {}};
  }
};

Tensor blurred(const Tensor& input, const Blur& blur) {
  // The taps are exact in 16 bits, but the CPU is slow with those.
  return BinomialBlur::apply(input.is_cpu() ? input.to(at::kFloat) : input, blur).to(input.dtype());
}

}  // namespace

Tensor binomial_blur(const Tensor& input, std::int64_t before, std::int64_t after, double gain) {
  const std::int64_t growth = before + after - 3;
  return blurred(input, {1, 1, before, input.size(2) + growth, input.size(3) + growth, gain});
}

Tensor binomial_halved(const Tensor& input) {
  return blurred(input, {1, 2, 1, input.size(2) / 2, input.size(3) / 2, 1});
}

Tensor binomial_doubled(const Tensor& input, double gain) {
  return blurred(input, {2, 1, 2, 2 * input.size(2), 2 * input.size(3), gain});
}

}  // namespace flowrun
