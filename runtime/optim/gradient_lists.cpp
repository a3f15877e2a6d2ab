#include "runtime/optim/gradient_lists.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <map>

#include "runtime/parallel.h"

namespace flowrun {
namespace {

std::vector<Tensor> those_defined(const std::vector<Tensor>& gradients) {
  std::vector<Tensor> defined;
  std::ranges::copy_if(gradients, std::back_inserter(defined), &Tensor::defined);
  return defined;
}

/// Autograd may hand one tensor to several parameters, or a view whose elements overlap.
bool is_unshared(const Tensor& gradient) {
  const bool has_own_base = gradient.is_view() && gradient._base().use_count() == 1;
  return gradient.use_count() == 1 && gradient.storage().use_count() == (has_own_base ? 2 : 1) &&
         gradient.is_non_overlapping_and_dense();
}

/// The defined gradients, ready to be changed in place. A new set would cost as much memory as the
/// model, so only those that something else holds are copied.
std::vector<Tensor> writable(std::vector<Tensor>& gradients) {
  std::vector<Tensor*> places;
  std::vector<Tensor> shared;
  for (Tensor& gradient : gradients) {
    if (!gradient.defined() || is_unshared(gradient)) continue;
    places.push_back(&gradient);
    shared.push_back(gradient);
  }
  if (!shared.empty()) shared = at::_foreach_mul(shared, 1);
  for (std::size_t i = 0; i < places.size(); ++i) *places[i] = shared[i];
  return those_defined(gradients);
}

}  // namespace

Tensor total_norm(const std::vector<Tensor>& gradients, const Tensor& like) {
  const std::vector<Tensor> defined = those_defined(gradients);
  if (defined.empty()) return at::zeros({}, like.options());
  if (!defined[0].is_cpu()) return at::stack(at::_foreach_norm(defined)).norm();
  // ATen takes a norm on one thread.
  std::vector<Tensor> norms(defined.size());
  parallel_tasks(std::ssize(defined), [&](std::int64_t i, int /*worker*/) {
    norms[i] = at::linalg_vector_norm(defined[i]);
  });
  return at::stack(norms).norm();
}

std::vector<Tensor> divided(std::vector<Tensor> gradients, double divisor) {
  if (divisor == 1) return gradients;
  if (const std::vector<Tensor> own = writable(gradients); !own.empty())
    at::_foreach_div_(own, divisor);
  return gradients;
}

std::vector<Tensor> multiplied(std::vector<Tensor> gradients, const Tensor& factor) {
  if (factor.is_cpu() && factor.item<double>() == 1) return gradients;
  at::_foreach_mul_(writable(gradients), factor);
  return gradients;
}

std::vector<Tensor> zeroed_unless(std::vector<Tensor> gradients, const Tensor& keep) {
  std::map<at::ScalarType, std::vector<Tensor*>> by_type;
  for (Tensor& gradient : gradients) {
    if (gradient.defined()) by_type[gradient.scalar_type()].push_back(&gradient);
  }
  for (const auto& [type, places] : by_type) {
    std::vector<Tensor> alike;
    for (const Tensor* gradient : places) alike.push_back(*gradient);
    const Tensor flat = at::where(keep, at::flatten_dense_tensors(alike), 0);
    alike = at::unflatten_dense_tensors(flat, alike);
    for (std::size_t i = 0; i < places.size(); ++i) *places[i] = alike[i];
  }
  return gradients;
}

void add_gradients(std::vector<Tensor>& sums, const std::vector<Tensor>& gradients) {
  sums.resize(gradients.size());
  std::vector<std::size_t> in_both;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].defined() && sums[i].defined()) in_both.push_back(i);
  }
  if (!in_both.empty()) {
    writable(sums);
    std::vector<Tensor> totals;
    std::vector<Tensor> more;
    for (const std::size_t i : in_both) {
      totals.push_back(sums[i]);
      more.push_back(gradients[i]);
    }
    at::_foreach_add_(totals, more);
  }
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].defined() && !sums[i].defined()) sums[i] = gradients[i].contiguous();
  }
}

}  // namespace flowrun
