#include "nodes/layers/snake.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <torch/csrc/autograd/custom_function.h>

#include "nodes/kernels/activation/snake.h"
#include "nodes/kernels/eligible.h"
#include "nodes/kernels/floats.h"
#include "nodes/kernels/hand_over.h"
#include "nodes/layers/layer_parts.h"
#include "runtime/parallel.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

Tensor inverse_of_alpha(const Tensor& alpha) { return (alpha + 1e-9).reciprocal(); }

Tensor aten_snake(const std::vector<Tensor>& tensors) {
  const Tensor& alpha = tensors[1];
  return at::addcmul(tensors[0], (tensors[0] * alpha).sin().square(), inverse_of_alpha(alpha));
}

/// A signal in a fixed number of parts, so that no sum depends on the threads.
struct SnakeParts {
  SnakeParts(const Tensor& signal, const Tensor& factors)
      : frames(signal.transpose(1, 2).contiguous()),
        alpha(factors.contiguous()),
        inverse(inverse_of_alpha(alpha)),
        count(std::clamp<std::int64_t>(frames.numel() >> 15, 1, 64)) {}

  /// Calls `visit(frames, offset, part)` for each part.
  template <class Visit>
  void for_each(const Visit& visit) const {
    const std::int64_t channels = alpha.numel();
    const std::int64_t all = frames.numel() / channels;
    parallel_tasks(count, [&](std::int64_t part, int /*worker*/) {
      const std::int64_t first = all * part / count;
      visit(kernels::SnakeFrames{kernels::floats_of(frames) + (first * channels),
                                 kernels::floats_of(alpha), kernels::floats_of(inverse),
                                 (all * (part + 1) / count) - first, channels},
            first * channels, part);
    });
  }

  Tensor frames;
  Tensor alpha;
  Tensor inverse;
  std::int64_t count;
};

Tensor empty_like_frames(const Tensor& signal) {
  const auto sizes = signal.sizes();
  return at::empty_strided(sizes, {sizes[1] * sizes[2], 1, sizes[1]}, at::kFloat);
}

struct KernelSnake : torch::autograd::Function<KernelSnake> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input,
                        const Tensor& alpha) {
    context->save_for_backward({input, alpha});
    Tensor output = empty_like_frames(input);
    const auto kernel = FLOWRUN_KERNEL(kernels::instruction_set(), kernels::snake_forward);
    SnakeParts(input, alpha).for_each([&](const auto& frames, std::int64_t offset, std::int64_t) {
      kernel(frames, output.data_ptr<float>() + offset);
    });
    return output;
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& output_gradients) {
    const std::vector<Tensor> saved = context->get_saved_variables();
    if (at::GradMode::is_enabled())
      return kernels::taped_gradients(aten_snake, saved, output_gradients[0]);
    const SnakeParts parts(saved[0], saved[1]);
    const Tensor from = output_gradients[0].transpose(1, 2).contiguous();
    const Tensor at_input = empty_like_frames(saved[0]);
    const Tensor at_alpha = at::zeros({parts.count, saved[1].numel()}, at::kFloat);
    const auto kernel = FLOWRUN_KERNEL(kernels::instruction_set(), kernels::snake_backward);
    parts.for_each([&](const auto& frames, std::int64_t offset, std::int64_t part) {
      kernel(frames, kernels::floats_of(from) + offset, at_input.data_ptr<float>() + offset,
             at_alpha.data_ptr<float>() + (part * frames.channels));
    });
    return {at_input, at_alpha.sum(0).view_as(saved[1])};
  }
};

const Register<Snake> snake_type;

}  // namespace

Tensor snake(const Tensor& input, const Tensor& alpha) {
  return kernels::eligible({input, alpha}) ? KernelSnake::apply(input, alpha)
                                           : aten_snake({input, alpha});
}

LayerSpec Snake::spec() {
  return {
      "snake",
      "Gives x + sin(a x)^2 / a, with a learned a for each channel of [batch, channels, frames]",
      {in_option()}};
}

Snake::Snake(const Scope& scope, std::int64_t channels)
    : alpha_(scope.parameter("alpha", at::ones({1, channels, 1}))) {
  declare(scope, fmt::format("snake {}", channels), Timing());
}

Value Snake::forward(const Value& input, const LayerCall& /*call*/) const {
  expect_window_axes(input.tensor(), 1);
  expect_width(input.tensor(), 1, alpha_.numel());
  return input.with(snake(input.tensor(), alpha_));
}

OnnxValue Snake::to_onnx(const OnnxValue& input) const {
  const OnnxValue wave = input.op("Mul", {alpha_}).op("Sin");
  return wave.op("Mul", {wave}).op("Mul", {inverse_of_alpha(alpha_)}).op("Add", {input});
}

}  // namespace flowrun
