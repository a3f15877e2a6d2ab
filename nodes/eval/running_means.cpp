#include "nodes/eval/running_means.h"

#include <ATen/ATen.h>

#include <cmath>

namespace flowrun {

RunningMeans::RunningMeans(const std::vector<Wire>& wires, NonFinite non_finite)
    : non_finite_(non_finite) {
  for (const Wire& wire : wires) totals_[wire.port] = at::zeros({2}, at::kDouble);
}

void RunningMeans::add(const std::string& name, const Value& value, double weight) {
  constexpr std::size_t most_arrivals = 1000;
  if (value.absent()) return;
  const Value number =
      value.is_tensor() ? Value(value.tensor().detach().mean(at::kDouble)) : Value(value.number());
  arrivals_.push_back({totals_.at(name), number, weight});
  if (arrivals_.size() >= most_arrivals) count_arrivals();
}

void RunningMeans::count_arrivals() const {
  for (const auto& [totals, value, weight] : std::exchange(arrivals_, {})) {
    const double number = value.number();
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
