#include "nodes/loss/losses.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <torch/csrc/autograd/custom_function.h>

#include "core/diagnostic.h"
#include "nodes/loss/fused_distance.h"
#include "nodes/loss/fused_mel_loss.h"
#include "nodes/spectral/mel_scales.h"
#include "runtime/ranks/batch_share.h"

namespace flowrun {
namespace {

struct MeanAbsolute : torch::autograd::Function<MeanAbsolute> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& values) {
    context->save_for_backward({values});
    return values.abs().mean(at::promote_types(values.scalar_type(), at::kFloat));
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& gradients) {
    const Tensor values = context->get_saved_variables().front().detach();
    return {values.sign().mul_(gradients.front() / values.numel())};
  }
};

Tensor adversarial_penalty(const Tensor& logits, AdversarialKind kind, Verdict wanted) {
  if (kind == AdversarialKind::least_squares) {
    return (wanted == Verdict::real ? logits - 1 : logits).square();
  }
  Tensor wrongness = wanted == Verdict::real ? -logits : logits;
  if (kind == AdversarialKind::hinge) return at::relu(wrongness + 1);
  if (kind == AdversarialKind::logistic) return at::softplus(wrongness);
  return wrongness;
}

Tensor aten_mel_loss(const Tensor& real, const Tensor& fake, std::int64_t rate,
                     const std::vector<MelScale>& scales) {
  std::vector<Tensor> terms;
  for (const MelScale& scale : scales) {
    const Tensor target = log_mel_power(real, rate, scale);
    const Tensor difference = log_mel_power(fake, rate, scale) - target;
    terms.push_back(mean_absolute(difference));
    terms.push_back(difference.square().mean());
  }
  return at::stack(terms).sum();
}

Distance feature_distance(const Tensor& target, const Tensor& values, bool relative) {
  if (can_fuse_distance(target, values)) return fused_distance(target, values);
  // The difference keeps a model's 16 bits, and the sums do not.
  const Tensor magnitude = relative ? mean_absolute(target) : Tensor();
  return {.mean = mean_absolute(values - target), .target_magnitude = magnitude};
}

}  // namespace

Tensor mean_absolute(const Tensor& values) { return MeanAbsolute::apply(values); }

Tensor mel_loss(const Tensor& real, const Tensor& fake, std::int64_t rate,
                const std::vector<MelScale>& scales) {
  if (real.size(-1) < min_samples(scales)) throw AudioTooShort(real.size(-1), min_samples(scales));
  const auto in_aten = [rate, scales](const std::vector<Tensor>& signals) {
    return aten_mel_loss(signals[0], signals[1], rate, scales);
  };
  return can_fuse_mel_loss(real, fake, scales) ? fused_mel_loss(real, fake, rate, scales, in_aten)
                                               : in_aten({real, fake});
}

Tensor adversarial_loss(const std::vector<Tensor>& logits, AdversarialKind kind, Verdict wanted) {
  if (logits.empty()) throw InputError("the list of logits is empty; wire a model's 'logits'");
  std::vector<Tensor> terms;
  terms.reserve(logits.size());
  for (const Tensor& network : logits) {
    terms.push_back(adversarial_penalty(network.to(at::kFloat), kind, wanted).mean());
  }
  return at::stack(terms).mean();
}

Tensor feature_loss(const std::vector<Tensor>& real, const std::vector<Tensor>& fake,
                    bool relative) {
  if (real.empty() || real.size() != fake.size()) {
    throw InputError(
        fmt::format("'real' has {} features and 'fake' has {}; wire both to one model's 'features'",
                    real.size(), fake.size()));
  }
  std::vector<Tensor> terms;
  std::vector<Tensor> magnitudes;
  for (std::size_t layer = 0; layer < real.size(); ++layer) {
    if (real[layer].sizes() != fake[layer].sizes()) {
      throw InputError(fmt::format(
          "feature {} is {} in 'real', but {} in 'fake'; give the model inputs of one shape", layer,
          Value(real[layer]).describe(), Value(fake[layer]).describe()));
    }
    const Distance distance = feature_distance(real[layer].detach(), fake[layer], relative);
    terms.push_back(distance.mean);
    magnitudes.push_back(distance.target_magnitude);
  }
  if (!relative) return at::stack(terms).mean();
  constexpr double least_magnitude = 1e-8;
  const Tensor scales = BatchShare::current().mean(at::stack(magnitudes));
  return (at::stack(terms) / scales.clamp_min(least_magnitude)).mean();
}

}  // namespace flowrun
