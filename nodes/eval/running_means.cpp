#include "nodes/eval/running_means.h"

#include <ATen/ATen.h>

#include <cmath>

#include "runtime/batch_share.h"

namespace flowrun {

RunningMeans::RunningMeans(const std::vector<Wire>& wires, NonFinite non_finite)
    : non_finite_(non_finite) {
  for (const Wire& wire : wires) totals_[wire.port] = at::zeros({2}, at::kDouble);
}

void RunningMeans::add(const std::string& name, const Value& value, double weight,
                       const BatchShare& share) {
  constexpr std::size_t most_arrivals = 1000;
  if (value.absent()) return;
  Tensor number = value.padded() ? value.lengths().mean(value.tensor().detach().to(at::kDouble))
                  : value.is_tensor() ? value.tensor().detach().mean(at::kDouble)
                                      : at::scalar_tensor(value.number(), at::kDouble);
  if (value.holds_items()) number = share.mean(number);
  arrivals_.push_back({totals_.at(name), number, weight});
  if (arrivals_.size() >= most_arrivals) count_arrivals();
}

void RunningMeans::count_arrivals() const {
  std::vector<Tensor> on_gpu;
  for (const Arrival& arrival : arrivals_) {
    if (!arrival.value.is_cpu()) on_gpu.push_back(arrival.value);
  }
  // One wait for all of them.
  const Tensor fetched = on_gpu.empty() ? Tensor() : at::stack(on_gpu).cpu();
  std::int64_t next = 0;
  for (const auto& [totals, value, weight] : std::exchange(arrivals_, {})) {
    const auto number = (value.is_cpu() ? value : fetched[next++]).item<double>();
    if (!std::isfinite(number) && non_finite_ == NonFinite::is_left_out) continue;
    totals.data_ptr<double>()[0] += weight * number;
    totals.data_ptr<double>()[1] += weight;
  }
}

std::optional<double> RunningMeans::mean(const std::string& name) const {
  const auto* totals = state().at(name).data_ptr<double>();
  if (totals[1] == 0) return std::nullopt;
  return totals[0] / totals[1];
}

void RunningMeans::clear() {
  arrivals_.clear();
  for (const auto& [name, totals] : totals_) totals.zero_();
}

const TensorMap& RunningMeans::state() const {
  count_arrivals();
  return totals_;
}

}  // namespace flowrun
