#include "nodes/loss/fused_mel_loss.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <numeric>

#include "nodes/kernels/eligible.h"
#include "nodes/kernels/floats.h"
#include "nodes/kernels/loss/mel_error.h"
#include "nodes/spectral/kernel_stft.h"
#include "runtime/parallel.h"

namespace flowrun {
namespace {

/// Leaves out the filters that are all zeros: both signals are at the floor there.
std::vector<kernels::MelBand> mel_bands(const Tensor& filters) {
  const auto positive = [](float weight) { return weight > 0; };
  const std::int64_t bins = filters.size(1);
  std::vector<kernels::MelBand> bands;
  for (std::int64_t mel = 0; mel < filters.size(0); ++mel) {
    const float* const row = kernels::floats_of(filters) + (mel * bins);
    const float* const first = std::find_if(row, row + bins, positive);
    const float* const end = std::find_if_not(first, row + bins, positive);
    if (first != end)
      bands.push_back({.first_bin = first - row, .bins = end - first, .weights = first});
  }
  return bands;
}

/// One scale, for signals of one length. Its plan points into cached tensors.
class MelScaleKernel {
 public:
  MelScaleKernel(const MelScale& scale, std::int64_t rate, std::int64_t items, std::int64_t samples)
      : samples_(samples),
        padding_(scale.stft().padding),
        bands_(mel_bands(mel_filters(scale.filters(rate), at::kCPU))) {
    plan_ = {.stft = plan_stft(scale.stft(), padded_size()),
             .bands = nullptr,
             .band_count = std::ssize(bands_),
             .floor = static_cast<float>(scale.floor)};
    share_ = 1 / static_cast<double>(items * plan_.stft.frames * scale.mels);
  }

  [[nodiscard]] std::int64_t scratch_size() const {
    return plan_.scratch_size() + (3 * padded_size());
  }

  /// One item's part of the loss. Writes its gradient, unless that is null.
  double run(const float* real, const float* fake, float* gradient, float* scratch) const {
    float* const padded_real = scratch + plan_.scratch_size();
    float* const padded_fake = padded_real + padded_size();
    float* const padded_gradient = gradient == nullptr ? nullptr : padded_fake + padded_size();
    reflect(real, padded_real);
    reflect(fake, padded_fake);
    if (gradient != nullptr) std::fill_n(padded_gradient, padded_size(), 0.0F);
    kernels::MelPlan plan = plan_;
    plan.bands = bands_.data();
    const double error = FLOWRUN_KERNEL(kernels::instruction_set(), kernels::mel_error)(
        plan, padded_real, padded_fake, padded_gradient, scratch);
    if (gradient != nullptr) fold(padded_gradient, gradient);
    return error * share_;
  }

 private:
  [[nodiscard]] std::int64_t padded_size() const { return samples_ + (2 * padding_); }

  void reflect(const float* signal, float* padded) const {
    padded = std::reverse_copy(signal + 1, signal + 1 + padding_, padded);
    padded = std::copy_n(signal, samples_, padded);
    std::reverse_copy(signal + samples_ - 1 - padding_, signal + samples_ - 1, padded);
  }

  void fold(float* padded, float* gradient) const {
    float* const first = padded + padding_;
    float* const last = first + samples_ - 1;
    for (std::int64_t n = 1; n <= padding_; ++n) {
      first[n] += first[-n];
      last[-n] += last[n];
    }
    const auto share = static_cast<float>(share_);
    std::transform(first, last + 1, gradient, [share](float value) { return value * share; });
  }

  std::int64_t samples_;
  std::int64_t padding_;
  std::vector<kernels::MelBand> bands_;
  kernels::MelPlan plan_{};
  double share_ = 0;  ///< Of one band of one frame in the mean.
};

struct MelLossAndGradient {
  Tensor loss;
  Tensor gradient;  ///< Undefined unless it was asked for.
};

MelLossAndGradient run_mel_kernels(const Tensor& real, const Tensor& fake, std::int64_t rate,
                                   const std::vector<MelScale>& scales, bool with_gradient) {
  const std::int64_t samples = fake.size(-1);
  const std::int64_t items = fake.numel() / samples;
  std::vector<MelScaleKernel> prepared;
  std::int64_t scratch_size = 0;
  for (const MelScale& scale : scales) {
    scratch_size =
        std::max(scratch_size, prepared.emplace_back(scale, rate, items, samples).scratch_size());
  }
  std::vector<Tensor> scratch(worker_count());
  const Tensor gradients =
      with_gradient ? at::empty({std::ssize(scales), fake.numel()}, at::kFloat) : Tensor();
  std::vector<double> parts(scales.size() * items);
  parallel_tasks(std::ssize(parts), [&](std::int64_t task, int worker) {
    if (!scratch[worker].defined()) scratch[worker] = at::empty({scratch_size}, at::kFloat);
    const std::int64_t first = task % items * samples;
    parts[task] = prepared[task / items].run(
        kernels::floats_of(real) + first, kernels::floats_of(fake) + first,
        with_gradient ? gradients.data_ptr<float>() + (task * samples) : nullptr,
        scratch[worker].data_ptr<float>());
  });
  return {.loss = at::scalar_tensor(std::accumulate(parts.begin(), parts.end(), 0.0), at::kFloat),
          .gradient = with_gradient ? gradients.sum(0).view(fake.sizes()) : Tensor()};
}

struct SavedMelFormula : torch::CustomClassHolder {
  kernels::AtenFormula formula;
};

/// Puts a loss whose gradient is already known on the tape.
struct FusedMelLoss : torch::autograd::Function<FusedMelLoss> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& real,
                        const Tensor& fake, const MelLossAndGradient& known,
                        const kernels::AtenFormula& formula) {
    const auto saved = c10::make_intrusive<SavedMelFormula>();
    saved->formula = formula;
    context->saved_data["formula"] = c10::IValue::make_capsule(saved);
    context->save_for_backward({real, fake, known.gradient});
    return known.loss;
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& gradients) {
    const std::vector<Tensor> tensors = context->get_saved_variables();
    if (!at::GradMode::is_enabled())
      return {Tensor(), tensors[2] * gradients[0], Tensor(), Tensor()};
    const auto saved = c10::static_intrusive_pointer_cast<SavedMelFormula>(
        context->saved_data["formula"].toCapsule());
    return {Tensor(),
            kernels::taped_gradients(saved->formula, {tensors[0], tensors[1]}, gradients[0])[1],
            Tensor(), Tensor()};
  }
};

}  // namespace

bool can_fuse_mel_loss(const Tensor& real, const Tensor& fake,
                       const std::vector<MelScale>& scales) {
  const auto taken = [](const MelScale& scale) { return kernels_take_stft(scale.stft()); };
  return kernels::eligible({real, fake}) && real.sizes() == fake.sizes() && !real.requires_grad() &&
         std::ranges::all_of(scales, taken);
}

Tensor fused_mel_loss(const Tensor& real, const Tensor& fake, std::int64_t rate,
                      const std::vector<MelScale>& scales, const kernels::AtenFormula& formula) {
  const bool taped = at::GradMode::is_enabled() && fake.requires_grad();
  const MelLossAndGradient known =
      run_mel_kernels(real.contiguous(), fake.detach().contiguous(), rate, scales, taped);
  return taped ? FusedMelLoss::apply(real, fake, known, formula) : known.loss;
}

}  // namespace flowrun
