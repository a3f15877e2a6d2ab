#include "nodes/spectral/kernel_stft.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <bit>
#include <numbers>
#include <vector>

#include "nodes/kernels/eligible.h"
#include "nodes/kernels/floats.h"
#include "nodes/kernels/hand_over.h"
#include "nodes/layers/constant_cache.h"
#include "runtime/parallel.h"

namespace flowrun {
namespace {

Tensor fft_turns(std::int64_t n_fft) {
  static ConstantCache<std::int64_t> cache;
  return cache.get(n_fft, at::kCPU, [&] {
    const Tensor angles =
        at::arange((n_fft / 2) + 1, at::kDouble) * (-2 * std::numbers::pi) / n_fft;
    return at::stack({angles.cos(), angles.sin()}, 1).to(at::kFloat);
  });
}

Tensor aten_spectrum(const Tensor& padded, const StftSettings& settings) {
  return at::fft_rfft(padded.unfold(-1, settings.n_fft, settings.hop) *
                      stft_window(settings, padded.device()));
}

using StftPass = void (*)(const kernels::StftPlan&, const float*, float*, float*);

Tensor run_on_each_item(StftPass pass, const kernels::StftPlan& plan, const Tensor& input,
                        Tensor result) {
  const Tensor dense = input.contiguous();
  const float* const from = kernels::floats_of(dense);
  auto* const to = result.data_ptr<float>();
  parallel_for(dense.size(0), /*grain=*/1, [&](std::int64_t begin, std::int64_t end) {
    const Tensor scratch = at::empty({plan.scratch_size()}, at::kFloat);
    for (std::int64_t item = begin; item < end; ++item) {
      pass(plan, from + (item * dense.stride(0)), to + (item * result.stride(0)),
           scratch.data_ptr<float>());
    }
  });
  return result;
}

struct SavedStftSettings : torch::CustomClassHolder {
  StftSettings settings;
};

/// Returns each complex number as a pair of floats.
struct KernelStft : torch::autograd::Function<KernelStft> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& padded,
                        const StftSettings& settings) {
    const auto saved = c10::make_intrusive<SavedStftSettings>();
    saved->settings = settings;
    context->saved_data["settings"] = c10::IValue::make_capsule(saved);
    context->save_for_backward({padded});
    const kernels::StftPlan plan = plan_stft(settings, padded.size(1));
    return run_on_each_item(FLOWRUN_KERNEL(kernels::instruction_set(), kernels::stft_forward), plan,
                            padded,
                            at::empty({padded.size(0), plan.frames, plan.bins(), 2}, at::kFloat));
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& gradients) {
    const StftSettings settings = c10::static_intrusive_pointer_cast<SavedStftSettings>(
                                      context->saved_data["settings"].toCapsule())
                                      ->settings;
    const Tensor padded = context->get_saved_variables()[0];
    if (at::GradMode::is_enabled()) {
      const auto formula = [&](const std::vector<Tensor>& inputs) {
        return at::view_as_real(aten_spectrum(inputs[0], settings));
      };
      return {kernels::taped_gradients(formula, {padded}, gradients[0])[0], Tensor()};
    }
    return {run_on_each_item(FLOWRUN_KERNEL(kernels::instruction_set(), kernels::stft_backward),
                             plan_stft(settings, padded.size(1)), gradients[0].resolve_neg(),
                             at::zeros(padded.sizes(), at::kFloat)),
            Tensor()};
  }
};

}  // namespace

bool kernels_take_stft(const StftSettings& settings) {
  return std::has_single_bit(static_cast<std::uint64_t>(settings.n_fft)) && settings.n_fft > 1 &&
         settings.hop > 0 && settings.hop <= settings.n_fft;
}

kernels::StftPlan plan_stft(const StftSettings& settings, std::int64_t padded_samples) {
  return {.n_fft = settings.n_fft,
          .hop = settings.hop,
          .frames = ((padded_samples - settings.n_fft) / settings.hop) + 1,
          .window = kernels::floats_of(stft_window(settings, at::kCPU)),
          .turns = kernels::floats_of(fft_turns(settings.n_fft))};
}

Tensor spectrum_of_padded(const Tensor& padded, const StftSettings& settings) {
  if (!kernels::eligible({padded}) || !kernels_take_stft(settings))
    return aten_spectrum(padded, settings);
  return at::view_as_complex(KernelStft::apply(padded, settings));
}

}  // namespace flowrun
