#include "runtime/ports.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace flowrun {

Ports::Ports(std::vector<NamedValue> inputs, const std::vector<std::string>& output_names)
    : inputs_(std::move(inputs)), output_names_(&output_names), outputs_(output_names.size()) {}

const Value& Ports::in(std::string_view port) const {
  static const Value nothing;
  const auto found = std::ranges::find(inputs_, port, &NamedValue::name);
  return found == inputs_.end() ? nothing : found->value;
}

std::vector<NamedValue> Ports::group(std::string_view port) const {
  const std::string prefix = std::string(port) + ".";
  std::vector<NamedValue> members;
  for (const auto& [name, value] : inputs_) {
    if (name.starts_with(prefix)) members.push_back({name.substr(prefix.size()), value});
  }
  return members;
}

void Ports::out(std::string_view port, Value value) {
  const auto found = std::ranges::find(*output_names_, port);
  if (found == output_names_->end()) {
    throw std::logic_error(fmt::format("it set the output '{}', which it does not declare", port));
  }
  outputs_[found - output_names_->begin()] = std::move(value);
}

}  // namespace flowrun
