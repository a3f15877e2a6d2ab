#include "runtime/ranks/gradient_exchange.h"

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/graph_task.h>
#include <torch/csrc/autograd/variable.h>

#include <algorithm>

#include "runtime/ranks.h"
#include "runtime/ranks/taped_sum.h"
#include "runtime/transfer.h"

namespace flowrun {
namespace {

struct GradientHook : torch::autograd::FunctionPreHook {
  explicit GradientHook(std::function<void(const std::vector<Tensor>&)> see)
      : see(std::move(see)) {}

  std::vector<Tensor> operator()(const std::vector<Tensor>& gradients) override {
    see(gradients);
    return gradients;
  }

  std::function<void(const std::vector<Tensor>&)> see;
};

}  // namespace

GradientExchange::GradientExchange(std::vector<Tensor> parameters, std::vector<Term> terms,
                                   BatchShare share, std::size_t bucket_bytes)
    : parameters_(std::move(parameters)), terms_(std::move(terms)), share_(std::move(share)) {
  // From the last parameter on, which is about the order of a backward pass. It must not depend on
  // timing, since an element's place in a bucket decides how its sum is rounded.
  std::size_t bytes = 0;
  for (std::size_t index = parameters_.size(); index-- > 0;) {
    const Tensor& parameter = parameters_[index];
    if (buckets_.empty() || bytes >= bucket_bytes ||
        buckets_.back().type != parameter.scalar_type()) {
      buckets_.push_back({.type = parameter.scalar_type()});
      bytes = 0;
    }
    buckets_.back().members.push_back(index);
    bytes += parameter.nbytes();
  }
  if (buckets_.empty() || buckets_.back().type != at::kFloat)
    buckets_.push_back({.type = at::kFloat});
}

std::vector<Tensor> GradientExchange::during(
    const std::function<std::vector<Tensor>()>& differentiate, const Tensor& loss, double factor) {
  terms_.push_back({std::vector<Tensor>(parameters_.size()), factor});
  const auto unhook = c10::make_scope_exit([&] {
    for (const Tensor& parameter : parameters_) torch::autograd::impl::hooks(parameter).pop_back();
  });
  for (std::size_t index = 0; index < parameters_.size(); ++index) {
    auto hook = [this, index, root = loss.grad_fn().get()](const std::vector<Tensor>& gradients) {
      // A recomputed block runs a backward pass of its own, which gives only a part.
      if (torch::autograd::get_current_graph_task_exec_info()->contains(root))
        take(index, gradients[0]);
    };
    torch::autograd::impl::hooks(parameters_[index])
        .push_back(std::make_unique<GradientHook>(hook));
  }
  return terms_.back().gradients = differentiate();
}

void GradientExchange::survey_backward_pass() {
  const auto& nodes = *torch::autograd::get_current_graph_task_exec_info();
  for (const auto& [node, info] : nodes) {
    if (info.needed_ && exchanges_gradients(*node)) other_exchanges_.push_back(node);
  }
  // A parameter that no tape uses has no accumulator, and must not hold its bucket up.
  for (const Tensor& parameter : parameters_)
    awaited_.push_back(torch::autograd::impl::try_get_grad_accumulator(parameter) != nullptr);
}

void GradientExchange::take(std::size_t parameter, const Tensor& gradient) {
  if (awaited_.empty()) survey_backward_pass();
  terms_.back().gradients[parameter] = gradient;
  awaited_[parameter] = false;
  // Ranks may fill a bucket at different times, and yet all must exchange in the same order.
  std::erase_if(other_exchanges_, [](const auto* node) { return !is_still_to_run(*node); });
  const auto is_awaited = [&](std::size_t member) -> bool { return awaited_[member]; };
  while (other_exchanges_.empty() && sent_ + 1 < buckets_.size() &&
         std::ranges::none_of(buckets_[sent_].members, is_awaited))
    send(buckets_[sent_++]);
}

void GradientExchange::send(Bucket& bucket, const Tensor& tail) {
  const at::NoGradGuard no_grad;
  std::int64_t size = 0;
  for (const std::size_t member : bucket.members) size += parameters_[member].numel();
  bucket.flat = at::zeros({size + (tail.defined() ? tail.numel() : 0)},
                          parameters_.front().options().dtype(bucket.type));
  for (const auto& [gradients, factor] : terms_) {
    // A rank without items may hold NaN.
    if (gradients.empty() || factor == 0) continue;
    std::vector<Tensor> places;
    std::vector<Tensor> own;
    std::int64_t offset = 0;
    for (const std::size_t member : bucket.members) {
      const Tensor& parameter = parameters_[member];
      if (gradients[member].defined()) {
        places.push_back(bucket.flat.narrow(0, offset, parameter.numel()).view(parameter.sizes()));
        own.push_back(gradients[member].contiguous());
      }
      offset += parameter.numel();
    }
    if (!own.empty()) at::_foreach_add_(places, own, factor);
  }
  if (tail.defined()) bucket.flat.slice(0, size).copy_(tail);
  bucket.wait = share_.ranks().start_all_reduce(bucket.flat);
}

void GradientExchange::send_rest(const Tensor& own_loss) {
  while (sent_ + 1 < buckets_.size()) send(buckets_[sent_++]);
  std::vector<float> used(parameters_.size());
  for (const auto& [gradients, factor] : terms_) {
    for (std::size_t i = 0; i < gradients.size(); ++i)
      used[i] += gradients[i].defined() && factor != 0 ? 1 : 0;
  }
  const Tensor loss = share_.weight() > 0 ? own_loss * share_.weight() : at::zeros_like(own_loss);
  send(buckets_.back(), at::cat({loss.view({1}), to_device(at::tensor(used), loss.device())}));
  terms_.clear();
}

GradientExchange::Sums GradientExchange::finish() {
  Sums sums{.gradients = std::vector<Tensor>(parameters_.size())};
  std::int64_t offset = 0;
  for (const Bucket& bucket : buckets_) {
    bucket.wait();
    offset = 0;
    for (const std::size_t member : bucket.members) {
      const Tensor& parameter = parameters_[member];
      sums.gradients[member] =
          bucket.flat.narrow(0, offset, parameter.numel()).view(parameter.sizes());
      offset += parameter.numel();
    }
  }
  sums.loss = buckets_.back().flat[offset];
  sums.used = buckets_.back().flat.slice(0, offset + 1);
  return sums;
}

}  // namespace flowrun
