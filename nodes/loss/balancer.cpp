#include "nodes/loss/balancer.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>
#include <fmt/format.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>

#include "core/diagnostic.h"
#include "core/text.h"
#include "runtime/batch_share.h"

namespace flowrun {
namespace {

/// Undefined when the loss has no value this time.
Tensor find_loss(const std::vector<NamedValue>& losses, const std::string& name) {
  const auto found = std::ranges::find(losses, name, &NamedValue::name);
  if (found == losses.end() || found->value.absent()) return {};
  if (found->value.is_list() || found->value.tensor().numel() != 1) {
    throw InputError(fmt::format("the term '{}' is {}, not one number; take its mean",
                                 printable(name), found->value.describe()));
  }
  return found->value.tensor().reshape({});
}

Tensor mean_item_norm(const Tensor& gradient) {
  // In float64, where the squares of a tiny gradient do not vanish.
  const Tensor items = at::atleast_1d(gradient).to(at::kDouble);
  return items.reshape({items.size(0), -1}).square().sum(1).sqrt().mean();
}

}  // namespace

Balancer::Balancer(const std::vector<Weight>& weights, double decay, std::int64_t accumulated_steps,
                   at::Device device)
    : decay_(decay), accumulated_steps_(static_cast<double>(accumulated_steps)) {
  const auto options = at::TensorOptions(device).dtype(at::kDouble);
  for (const Weight& weight : weights) {
    terms_.push_back(
        {.weight = weight, .norm_sum = at::zeros({}, options), .count = at::zeros({}, options)});
  }
}

Tensor Balancer::balance(const Tensor& target, const std::vector<NamedValue>& losses,
                         bool retain_tape, std::optional<double> loss_scale,
                         const BatchShare& batch) {
  Tensor sum = at::zeros({}, target.options().dtype(at::kFloat));
  std::vector<Share> shares;
  for (const Term& term : terms_) {
    const Tensor loss = find_loss(losses, term.weight.name);
    if (!loss.defined() || term.weight.value == 0) continue;
    sum = sum + loss.detach() * term.weight.value;
    if (loss.requires_grad()) shares.push_back({.term = &term, .loss = loss});
  }
  if (!target.requires_grad() || !at::GradMode::is_enabled()) return sum;
  const Tensor gradient = balanced_gradient(target, shares, retain_tape, loss_scale, batch);
  return sum + ((target - target.detach()) * gradient).sum();
}

Tensor Balancer::balanced_gradient(const Tensor& target, const std::vector<Share>& shares,
                                   bool retain_tape, std::optional<double> loss_scale,
                                   const BatchShare& batch) const {
  constexpr double epsilon = 1e-12;
  double total_weight = 0;
  for (const Share& share : shares) total_weight += share.term->weight.value;

  std::vector<Tensor> gradients;
  std::vector<Tensor> own_norms;
  for (const Share& share : shares) {
    const Term& term = *share.term;
    // Losses may have a part of their tape in common, so only the last may free it.
    const bool retain = retain_tape || &share != &shares.back();
    const Tensor seed = loss_scale ? term.inner_scale(*loss_scale).to(share.loss.options())
                                   : at::ones_like(share.loss);
    Tensor gradient = torch::autograd::grad({share.loss}, {target}, {seed}, retain,
                                            /*create_graph=*/false, /*allow_unused=*/true)
                          .front();
    if (!gradient.defined()) {
      throw InputError(fmt::format(
          "the term '{}' is not computed from 'at'; add it to the balancer's output instead",
          printable(term.weight.name)));
    }
    if (loss_scale) gradient = gradient.to(at::kFloat) / seed;
    gradients.push_back(gradient);
    own_norms.push_back(mean_item_norm(gradient));
  }
  Tensor balanced = at::zeros_like(target, at::kFloat);
  if (shares.empty()) return balanced;
  const Tensor norms = batch.mean(at::stack(own_norms) * batch.weight());
  for (std::int64_t i = 0; i < std::ssize(shares); ++i) {
    const Term& term = *shares[i].term;
    term.norm_sum.mul_(decay_).add_(norms[i]);
    term.count.mul_(decay_).add_(1);
    const Tensor factor =
        (accumulated_steps_ * term.weight.value / total_weight) / (term.average_norm() + epsilon);
    balanced += gradients[i].to(at::kFloat) * factor;
  }
  return balanced;
}

Tensor Balancer::Term::average_norm() const { return norm_sum / count.clamp_min(1); }

Tensor Balancer::Term::inner_scale(double loss_scale) const {
  // The loss scale suits the balanced gradient, whose norm is about 1, and a raw one is far
  // smaller.
  constexpr double most_boost = 1024;
  return average_norm().reciprocal().clamp(1, most_boost) * loss_scale;
}

Tensor Balancer::norms() const {
  std::vector<Tensor> norms;
  norms.reserve(terms_.size());
  for (const Term& term : terms_) norms.push_back(term.average_norm());
  return at::stack(norms);
}

TensorMap Balancer::state() const {
  TensorMap state;
  for (const Term& term : terms_) {
    state.emplace(term.weight.name + ".norm_sum", term.norm_sum);
    state.emplace(term.weight.name + ".count", term.count);
  }
  return state;
}

}  // namespace flowrun
