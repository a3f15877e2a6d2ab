#include "nodes/loss/losses.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <torch/csrc/autograd/custom_function.h>

#include "core/diagnostic.h"
#include "nodes/layers/padding.h"
#include "nodes/loss/fused_distance.h"
#include "nodes/loss/fused_mel_loss.h"
#include "nodes/spectral/mel_scales.h"
#include "runtime/batch_share.h"
#include "runtime/recompute.h"
#include "runtime/transfer.h"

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
    terms.push_back(run_block({real, fake}, [rate, scale](const auto& in) {
      const Tensor target = log_mel_power(in[0], rate, scale);
      const Tensor difference = log_mel_power(in[1], rate, scale) - target;
      const Tensor absolute = mean_absolute(difference);
      return at::stack({absolute, difference.square().mean()});
    }));
  }
  return at::cat(terms).sum();
}

/// The rows of each length together, so that each has its own ends reflected.
Tensor padded_mel_loss(const Tensor& real, const Tensor& fake, std::int64_t rate,
                       const std::vector<MelScale>& scales, const Lengths& lengths) {
  std::vector<std::int64_t> shape = real.sizes().vec();
  shape.back() = 1;
  const Tensor ends = lengths.ends().expand(shape).flatten();
  std::vector<Tensor> terms;
  for (const Tensor& end : std::get<0>(at::_unique(ends)).unbind()) {
    const auto length = end.item<std::int64_t>();
    const Tensor rows = to_device((ends == length).nonzero().flatten(), real.device());
    const auto valid = [&](const Tensor& signal) {
      const Tensor part = signal.reshape({-1, 1, signal.size(-1)}).narrow(2, 0, length);
      return pad_ends(part.index_select(0, rows),
                      {.right = std::max<std::int64_t>(0, min_samples(scales) - length)});
    };
    terms.push_back(mel_loss(valid(real), valid(fake), rate, scales) * rows.numel());
  }
  return at::stack(terms).sum() / ends.numel();
}

Distance feature_distance(const Value& real, const Value& fake, bool relative) {
  const Tensor target = real.tensor().detach();
  const Tensor values = fake.tensor();
  const Lengths lengths = real.lengths().shared_with(fake.lengths());
  if (!lengths && can_fuse_distance(target, values)) return fused_distance(target, values);
  // The difference keeps a model's 16 bits, and the sums do not.
  const Tensor magnitude = relative ? mean_absolute(target, lengths) : Tensor();
  const auto distance = [lengths](const auto& in) { return mean_absolute(in[0] - in[1], lengths); };
  return {.mean = run_block({values, target}, distance), .target_magnitude = magnitude};
}

}  // namespace

Tensor mean_absolute(const Tensor& values, const Lengths& lengths) {
  return lengths ? lengths.mean(values.abs()) : MeanAbsolute::apply(values);
}

Tensor mel_loss(const Tensor& real, const Tensor& fake, std::int64_t rate,
                const std::vector<MelScale>& scales, const Lengths& lengths) {
  if (real.size(-1) < min_samples(scales)) throw AudioTooShort(real.size(-1), min_samples(scales));
  if (lengths) return padded_mel_loss(real, fake, rate, scales, lengths);
  const auto in_aten = [rate, scales](const std::vector<Tensor>& signals) {
    return aten_mel_loss(signals[0], signals[1], rate, scales);
  };
  return can_fuse_mel_loss(real, fake, scales) ? fused_mel_loss(real, fake, rate, scales, in_aten)
                                               : in_aten({real, fake});
}

Tensor adversarial_loss(const Value::List& logits, AdversarialKind kind, Verdict wanted) {
  if (logits.empty()) throw InputError("the list of logits is empty; wire a model's 'logits'");
  std::vector<Tensor> terms;
  terms.reserve(logits.size());
  for (const Value& network : logits) {
    terms.push_back(
        network.lengths().mean(adversarial_penalty(network.tensor().to(at::kFloat), kind, wanted)));
  }
  return at::stack(terms).mean();
}

Tensor feature_loss(const Value::List& real, const Value::List& fake, bool relative,
                    const BatchShare& share) {
  if (real.empty() || real.size() != fake.size()) {
    throw InputError(
        fmt::format("'real' has {} features and 'fake' has {}; wire both to one model's 'features'",
                    real.size(), fake.size()));
  }
  std::vector<Tensor> terms;
  std::vector<Tensor> magnitudes;
  for (std::size_t layer = 0; layer < real.size(); ++layer) {
    if (real[layer].tensor().sizes() != fake[layer].tensor().sizes()) {
      throw InputError(fmt::format(
          "feature {} is {} in 'real', but {} in 'fake'; give the model inputs of one shape", layer,
          real[layer].describe(), fake[layer].describe()));
    }
    const Distance distance = feature_distance(real[layer], fake[layer], relative);
    terms.push_back(distance.mean);
    magnitudes.push_back(distance.target_magnitude);
  }
  if (!relative) return at::stack(terms).mean();
  constexpr double least_magnitude = 1e-8;
  const Tensor scales = share.mean(at::stack(magnitudes));
  return (at::stack(terms) / scales.clamp_min(least_magnitude)).mean();
}

}  // namespace flowrun
