#include "nodes/layers/causal_norm.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <bit>

#include "nodes/kernels/hand_over.h"
#include "nodes/layers/constant_cache.h"

namespace flowrun {
namespace {

/// In float64, since a variance is the difference of two long sums. All are [batch, frames, groups,
/// 1].
struct RunningMoments {
  Tensor mean;
  Tensor scale;   ///< One over the deviation.
  Tensor shares;  ///< [frames, 1, 1]: minus one over the number of values so far.
};

/// `values` is [batch, frames, groups, a group's channels].
RunningMoments running_moments(const Tensor& values, double eps) {
  const auto [within, of_frame] = at::var_mean(values, {3}, /*unbiased=*/false, /*keepdim=*/true);
  const Tensor means = of_frame.to(at::kDouble);
  const std::int64_t frames = values.size(1);
  // Few lengths are kept, since a longer table serves a shorter signal.
  const auto room = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(frames)));
  static ConstantCache<std::tuple<std::int64_t, std::int64_t, double>> tables;
  const Tensor table =
      tables
          .get({room, values.size(3), eps}, values.device(),
               [&] {
                 const Tensor all =
                     at::arange(1, room + 1, at::kDouble).reciprocal().view({-1, 1, 1});
                 return at::stack({all, all / values.size(3) + eps, all / -values.size(3)});
               })
          .narrow(1, 0, frames);
  const Tensor shares = table[0];
  const Tensor mean = means.cumsum(1) * shares;
  const Tensor square = at::addcmul(table[1], at::addcmul(within, means, means).cumsum(1), shares);
  return {mean, at::addcmul(square, mean, mean, -1).rsqrt(), table[2]};
}

Tensor unit_values(const Tensor& values, const Tensor& mean, const Tensor& scale) {
  return (values - mean.to(values.dtype())) * scale.to(values.dtype());
}

/// Autograd's own backward pass would take three times the launches, and JEN-1 has 125 such norms.
struct CausalNorm : torch::autograd::Function<CausalNorm> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& values,
                        const Tensor& weight, const Tensor& bias, double eps) {
    const auto [mean, scale, shares] = running_moments(values, eps);
    const Tensor narrow_scale = scale.to(values.dtype());
    const Tensor unit = unit_values(values, mean, narrow_scale);
    context->saved_data["eps"] = eps;
    context->save_for_backward({values, weight, bias, unit, mean, scale, narrow_scale, shares});
    return at::addcmul(bias, unit, weight);
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& gradients) {
    const std::vector<Tensor> saved = context->get_saved_variables();
    const Tensor& gradient = gradients[0];
    if (at::GradMode::is_enabled()) {
      const auto formula =
          [eps = context->saved_data["eps"].toDouble()](const std::vector<Tensor>& in) {
            const RunningMoments moments = running_moments(in[0], eps);
            return at::addcmul(in[2], unit_values(in[0], moments.mean, moments.scale), in[1]);
          };
      std::vector<Tensor> found =
          kernels::taped_gradients(formula, {saved[0], saved[1], saved[2]}, gradient);
      found.emplace_back();
      return found;
    }
    const Tensor& weight = saved[1];
    const Tensor& unit = saved[3];
    const Tensor& mean = saved[4];
    const Tensor& scale = saved[5];
    // The gradient, and the gradient times the unit values.
    const Tensor both = at::stack({gradient, gradient * unit});
    const Tensor of_parameters = both.sum({1, 2});
    const Tensor& weighted = both.mul_(weight);
    // What each frame's mean and mean square pass on to every value up to that frame.
    const Tensor pulls = weighted.sum(4, /*keepdim=*/true) * (scale * saved[7]);
    pulls[1].mul_(scale);
    pulls[0].addcmul_(pulls[1], mean, -1);
    const Tensor totals = pulls.flip(2).cumsum(2).flip(2);
    totals[0].addcmul_(totals[1], mean);
    totals[1].div_(scale);
    const Tensor narrow = totals.to(unit.dtype());
    const Tensor of_values =
        at::addcmul(narrow[0], narrow[1], unit).addcmul_(weighted[0], saved[6]);
    return {of_values, of_parameters[1], of_parameters[0], Tensor()};
  }
};

}  // namespace

Tensor causal_group_norm(const Tensor& input, std::int64_t groups, const Tensor& weight,
                         const Tensor& bias, double eps) {
  // Autocast would narrow the moments to float32.
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  return CausalNorm::apply(input.transpose(1, 2).unflatten(2, {groups, -1}),
                           weight.view({groups, -1}), bias.view({groups, -1}), eps)
      .flatten(2)
      .transpose(1, 2);
}

}  // namespace flowrun
