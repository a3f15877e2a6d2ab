#include "nodes/layers/instance_norm.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <array>
#include <cmath>

#include "nodes/kernels/eligible.h"
#include "nodes/kernels/floats.h"
#include "nodes/kernels/hand_over.h"
#include "nodes/kernels/norm/instance.h"
#include "runtime/parallel.h"

namespace flowrun {
namespace {

using kernels::floats_of;

constexpr double instance_eps = 1e-5;

Tensor aten_instance_norm(const Tensor& input, double gain, const Tensor& bias,
                          kernels::Leaky activation) {
  const Tensor values = input.to(at::kFloat);
  const std::array<std::int64_t, 2> sides = {2, 3};
  const Tensor centred = values - values.mean(sides, /*keepdim=*/true);
  const Tensor scales =
      gain * (centred.square().mean(sides, /*keepdim=*/true) + instance_eps).rsqrt();
  const Tensor leaky = at::leaky_relu(
      at::addcmul(bias.view({-1, 1, 1}), centred, scales).to(input.dtype()), activation.slope);
  return std::isnan(activation.limit) ? leaky
                                      : at::hardtanh(leaky, -activation.limit, activation.limit);
}

/// Images in parts of a fixed size, so that no sum is long or depends on the threads.
class ImageParts {
 public:
  explicit ImageParts(const Tensor& input)
      : images_(input.contiguous(at::MemoryFormat::ChannelsLast)),
        pixels_(input.size(2) * input.size(3)),
        parts_((pixels_ + part_pixels - 1) / part_pixels) {}

  /// Calls `visit(pixels, offset, item, part)`, with the `centers` [batch, channels] of that item.
  template <class Visit>
  void for_each(const Tensor& centers, const Visit& visit) const {
    const std::int64_t channels = images_.size(1);
    const std::int64_t grain = 32'768 / (std::min(pixels_, part_pixels) * channels);
    parallel_for(images_.size(0) * parts_, grain, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t part = begin; part < end; ++part) {
        const std::int64_t item = part / parts_;
        const std::int64_t first = part % parts_ * part_pixels;
        const std::int64_t offset = ((item * pixels_) + first) * channels;
        visit(kernels::NormedPixels{floats_of(images_) + offset,
                                    std::min(part_pixels, pixels_ - first), channels,
                                    floats_of(centers) + (item * channels)},
              offset, item, part);
      }
    });
  }

  /// The means [2, batch, channels] of what `sum(pixels, offset, sums)` adds up.
  template <class Sum>
  [[nodiscard]] Tensor means(const Tensor& centers, const Sum& sum) const {
    const Tensor sums = at::zeros({images_.size(0), parts_, 2, images_.size(1)}, at::kFloat);
    for_each(centers, [&](const auto& pixels, std::int64_t offset, std::int64_t /*item*/,
                          std::int64_t part) {
      sum(pixels, offset, sums.data_ptr<float>() + (part * 2 * pixels.channels));
    });
    return sums.sum(1).transpose(0, 1) / pixels_;
  }

  [[nodiscard]] Tensor empty() const {
    return at::empty_like(images_, at::MemoryFormat::ChannelsLast);
  }

 private:
  static constexpr std::int64_t part_pixels = 128;

  Tensor images_;
  std::int64_t pixels_;
  std::int64_t parts_;
};

struct KernelInstanceNorm : torch::autograd::Function<KernelInstanceNorm> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input,
                        const Tensor& bias, double gain, kernels::Leaky activation) {
    const kernels::InstructionSet set = kernels::instruction_set();
    const ImageParts parts(input);
    const auto deviations = [&](const auto& pixels, std::int64_t /*offset*/, float* sums) {
      FLOWRUN_KERNEL(set, kernels::sum_deviations)(pixels, sums);
    };
    // Two passes, since a mean far above the deviation would cancel the variance.
    const Tensor centers =
        parts.means(at::zeros(input.sizes().slice(0, 2), at::kFloat), deviations)[0].contiguous();
    const Tensor inverses =
        (parts.means(centers, deviations)[1] + instance_eps).rsqrt().contiguous();
    const Tensor scales = gain * inverses;
    const Tensor biases = bias.contiguous();
    Tensor output = parts.empty();
    parts.for_each(centers, [&](const auto& pixels, std::int64_t offset, std::int64_t item,
                                std::int64_t /*part*/) {
      FLOWRUN_KERNEL(set, kernels::normalize_pixels)(
          pixels, floats_of(scales) + (item * pixels.channels), floats_of(biases), activation,
          output.data_ptr<float>() + offset);
    });
    context->save_for_backward({input, bias, output, centers, inverses});
    context->saved_data["settings"] = std::vector<double>{gain, activation.slope, activation.limit};
    return output;
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& output_gradients) {
    const std::vector<Tensor> saved = context->get_saved_variables();
    const std::vector<double> settings = context->saved_data["settings"].toDoubleVector();
    const double gain = settings[0];
    const kernels::Leaky activation{static_cast<float>(settings[1]),
                                    static_cast<float>(settings[2])};
    if (at::GradMode::is_enabled()) {
      std::vector<Tensor> gradients = kernels::taped_gradients(
          [&](const auto& in) { return aten_instance_norm(in[0], gain, in[1], activation); },
          {saved[0], saved[1]}, output_gradients[0]);
      gradients.resize(4);
      return gradients;
    }
    const kernels::InstructionSet set = kernels::instruction_set();
    const ImageParts parts(saved[0]);
    const Tensor gradient = output_gradients[0].contiguous(at::MemoryFormat::ChannelsLast);
    const auto from = [&](std::int64_t offset) {
      return kernels::NormedGradient{floats_of(gradient) + offset, floats_of(saved[2]) + offset,
                                     activation};
    };
    const Tensor& centers = saved[3];
    const Tensor means =
        parts.means(centers, [&](const auto& pixels, std::int64_t offset, float* sums) {
          FLOWRUN_KERNEL(set, kernels::sum_norm_gradient)(pixels, from(offset), sums);
        });
    const Tensor scales = gain * saved[4];
    const Tensor factors =
        at::stack({scales, -scales * saved[4].square() * means[1], -scales * means[0]}, 1)
            .contiguous();
    const Tensor at_input = parts.empty();
    parts.for_each(centers, [&](const auto& pixels, std::int64_t offset, std::int64_t item,
                                std::int64_t /*part*/) {
      FLOWRUN_KERNEL(set, kernels::norm_input_gradient)(
          pixels, from(offset), floats_of(factors) + (item * 3 * pixels.channels),
          at_input.data_ptr<float>() + offset);
    });
    return {at_input, means[0].sum(0) * (gradient.size(2) * gradient.size(3)), {}, {}};
  }
};

}  // namespace

Tensor instance_norm(const Tensor& input, double gain, const Tensor& bias, double leaky_slope,
                     std::optional<double> limit) {
  const kernels::Leaky activation{static_cast<float>(leaky_slope),
                                  static_cast<float>(limit.value_or(NAN))};
  return kernels::eligible({input, bias}) ? KernelInstanceNorm::apply(input, bias, gain, activation)
                                          : aten_instance_norm(input, gain, bias, activation);
}

}  // namespace flowrun
