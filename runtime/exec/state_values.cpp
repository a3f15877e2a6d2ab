#include "runtime/exec/state_values.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

namespace flowrun {

StateValues::StateValues(const std::vector<GraphState>& declared) {
  for (const auto& [name, initial] : declared) {
    in_order_.push_back(initial.is<double>() ? at::scalar_tensor(initial.number(), at::kDouble)
                                             : Value(initial).tensor());
    by_name_.emplace(name, in_order_.back());
  }
}

Value StateValues::get(int index) const {
  const Tensor& stored = in_order_[index];
  if (stored.scalar_type() == at::kBool) return stored.item<bool>();
  if (stored.scalar_type() == at::kLong) return stored.item<std::int64_t>();
  return stored.item<double>();
}

bool StateValues::set(const std::string& name, const Value& value) {
  const Tensor& stored = by_name_.at(name);
  const double number = value.number();
  if (!std::isfinite(number)) return false;
  if (stored.scalar_type() == at::kBool) {
    stored.fill_(number != 0);
  } else if (stored.scalar_type() == at::kDouble) {
    stored.fill_(number);
  } else if (number == std::floor(number)) {
    stored.fill_(value.integer());
  } else {
    throw InputError(fmt::format(
        "state.{} is a whole number and cannot hold {}; give it a decimal point under [state]",
        name, number));
  }
  return true;
}

}  // namespace flowrun
