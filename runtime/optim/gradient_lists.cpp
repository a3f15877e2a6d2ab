#include "runtime/optim/gradient_lists.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <map>

namespace flowrun {
namespace {

std::vector<Tensor> those_defined(const std::vector<Tensor>& gradients) {
  std::vector<Tensor> defined;
  std::ranges::copy_if(gradients, std::back_inserter(defined), &Tensor::defined);
  return defined;
}

}  // namespace

Tensor total_norm(const std::vector<Tensor>& gradients, const Tensor& like) {
  const std::vector<Tensor> defined = those_defined(gradients);
  if (defined.empty()) return at::zeros({}, like.options());
  return at::stack(at::_foreach_norm(defined)).norm();
}

std::vector<Tensor> divided(std::vector<Tensor> gradients, double divisor) {
  const std::vector<Tensor> defined = those_defined(gradients);
  if (divisor == 1 || defined.empty()) return gradients;
  const std::vector<Tensor> quotients = at::_foreach_div(defined, divisor);
  auto next = quotients.begin();
  for (Tensor& gradient : gradients) {
    if (gradient.defined()) gradient = *next++;
  }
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
  std::vector<Tensor> before;
  std::vector<Tensor> more;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    if (!sums[i].defined()) {
      sums[i] = gradients[i].contiguous();
      continue;
    }
    in_both.push_back(i);
    before.push_back(sums[i]);
    more.push_back(gradients[i]);
  }
  if (in_both.empty()) return;
  const std::vector<Tensor> totals = at::_foreach_add(before, more);
  for (std::size_t i = 0; i < in_both.size(); ++i) sums[in_both[i]] = totals[i];
}

}  // namespace flowrun
