#include <ATen/ATen.h>

#include <cmath>

#include "runtime/optim/gradient_lists.h"
#include "runtime/optimizer.h"
#include "runtime/ranks/gradient_exchange.h"

namespace flowrun {

// How an optimizer takes in gradients.

void Optimizer::add(std::vector<Tensor> gradients, const Tensor& loss) {
  const Tensor value = loss.detach().to(at::kFloat).reshape({});
  fresh_loss_ = fresh_.empty() ? value : fresh_loss_ + value;
  add_gradients(fresh_, divided(std::move(gradients), loss_scale() * unit_));
  exchange_.reset();
}

void Optimizer::add_last(const std::function<std::vector<Tensor>()>& differentiate,
                         const Tensor& loss, const GradientStep& step, const BatchShare& share) {
  if (!share.split() || pending_steps() + 1 < declared_->options.integer("accumulate")) {
    add(differentiate(), loss);
    return;
  }
  std::unique_ptr<GradientExchange> exchange = new_exchange(step, share);
  add(exchange->during(differentiate, loss,
                       weight_of(step) * share.weight() / (loss_scale() * unit_)),
      loss);
  exchange->send_rest(fresh_loss_);
  exchange_ = std::move(exchange);
}

std::unique_ptr<GradientExchange> Optimizer::new_exchange(const GradientStep& step,
                                                          const BatchShare& share) const {
  return std::make_unique<GradientExchange>(
      parameters_,
      std::vector<GradientExchange::Term>{{pending_}, {fresh_, weight_of(step) * share.weight()}},
      share);
}

std::vector<Tensor> Optimizer::batch_gradients(const BatchShare& share) const {
  if (!share.split() || fresh_.empty()) return fresh_;
  GradientExchange exchange(parameters_, {{fresh_, share.weight()}}, share);
  exchange.send_rest(fresh_loss_);
  return exchange.finish().gradients;
}

double Optimizer::weight_of(const GradientStep& step) const {
  return pending_items_.defined()
             ? static_cast<double>(step.items()) / pending_items_[0].item<double>()
             : 1;
}

void Optimizer::count_in(std::int64_t items) {
  // Pending steps whose items a checkpoint did not record count like this one.
  if (!pending_items_.defined())
    pending_items_ = at::tensor({items, items * pending_steps()}, at::kLong);
  pending_items_[1].add_(items);
  pending_steps_.add_(1);
}

void Optimizer::add_to_pending(std::vector<Tensor> gradients, const GradientStep& step,
                               const BatchShare& share) {
  if (share.weight() > 0)
    add_gradients(pending_, divided(std::move(gradients), 1 / (weight_of(step) * share.weight())));
  count_in(step.items());
  last_norm_ = Tensor();
}

bool Optimizer::judge(const double* verdict) {
  last_loss_ = verdict[0];
  if (!std::isfinite(verdict[0]) || !std::isfinite(verdict[1])) {
    consecutive_skips_.add_(1);
    ++newly_dropped_;
    return false;
  }
  consecutive_skips_.zero_();
  if (scale_) scale_->count_finite_step();
  return true;
}

Tensor Optimizer::check_earlier_steps(const Tensor& more, Collected& collected) {
  std::vector<Tensor> all;
  for (const Unchecked& earlier : unchecked_) all.push_back(earlier.verdict);
  all.push_back(more);
  Tensor rest = at::cat(all).to(at::kCPU, at::kDouble);
  newly_dropped_ = 0;
  for (const Unchecked& earlier : std::exchange(unchecked_, {})) {
    if (!judge(rest.data_ptr<double>())) {
      pending_steps_.sub_(1);
      pending_items_[1].sub_(earlier.counts[1]);
      collected.dropped_before.push_back(
          {earlier.counts[0].item<std::int64_t>(), earlier.step.sources});
    }
    rest = rest.slice(0, 2);
  }
  return rest;
}

Optimizer::Collected Optimizer::collect(const GradientStep& step, const BatchShare& share,
                                        Update update) {
  const std::int64_t steps = pending_steps() + (fresh_.empty() ? 0 : 1);
  const bool due =
      steps > 0 && (update == Update::now || (update == Update::when_ready &&
                                              steps >= declared_->options.integer("accumulate")));
  if (exchange_ || (due && share.split())) return collect_from_all_ranks(step, share, update);
  Collected collected;
  if (fresh_.empty()) {
    if (due && !unchecked_.empty()) check_earlier_steps(unchecked_[0].verdict, collected);
    return collected;
  }
  std::vector<Tensor> gradients = std::exchange(fresh_, {});
  const Tensor norm = total_norm(gradients, fresh_loss_);
  const Tensor verdict = share.mean(at::stack({fresh_loss_, norm.to(at::kFloat)}));
  // Trouble is looked into at once, while the step's values are there to tell its cause.
  if (!due && !verdict.is_cpu() && consecutive_skips() == 0) {
    collected.finite = verdict.isfinite().all();
    add_to_pending(zeroed_unless(gradients, collected.finite), step, share);
    unchecked_.push_back({step, at::tensor({step.number, step.items()}, at::kLong), verdict});
    return collected;
  }
  collected.dropped = !judge(check_earlier_steps(verdict, collected).data_ptr<double>());
  if (collected.dropped) return collected;
  add_to_pending(std::move(gradients), step, share);
  if (!share.split()) last_norm_ = norm;
  return collected;
}

Optimizer::Collected Optimizer::collect_from_all_ranks(const GradientStep& step,
                                                       const BatchShare& share, Update update) {
  if (!exchange_) {
    exchange_ = new_exchange(step, share);
    exchange_->send_rest(fresh_.empty() ? at::zeros({}, parameters_[0].device()) : fresh_loss_);
  }
  const GradientExchange::Sums sums = std::exchange(exchange_, {})->finish();
  std::vector<Tensor> gradients = std::exchange(fresh_, {});
  const Tensor norm = total_norm(sums.gradients, sums.loss);
  Collected collected;
  const Tensor numbers = check_earlier_steps(
      at::cat({at::stack({sums.loss, norm.to(at::kFloat)}), sums.used}), collected);
  if (!gradients.empty()) {
    collected.dropped = !judge(numbers.data_ptr<double>());
    if (collected.dropped) return collected;
    const bool completes = pending_steps() + 1 >= declared_->options.integer("accumulate");
    if (update == Update::none || (update == Update::when_ready && !completes)) {
      add_to_pending(std::move(gradients), step, share);
      return collected;
    }
    count_in(step.items());
  } else if (update == Update::when_ready && !ready()) {
    return collected;
  }
  for (std::size_t i = 0; i < pending_.size(); ++i)
    pending_[i] = numbers.data_ptr<double>()[2 + i] != 0 ? sums.gradients[i] : Tensor();
  last_norm_ = norm;
  return collected;
}

}  // namespace flowrun
