#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/value.h"

namespace flowrun {

struct NamedValue {
  std::string name;
  Value value;
};

/// The inputs and outputs of one call of a node or of a model's method.
class Ports {
 public:
  Ports(std::vector<NamedValue> inputs, const std::vector<std::string>& output_names);

  /// Absent for an optional input that is not wired or has no value this time.
  [[nodiscard]] const Value& in(std::string_view port) const;
  /// Every wire, in file order.
  [[nodiscard]] const std::vector<NamedValue>& inputs() const { return inputs_; }
  /// The wires of a group port, under their own names.
  [[nodiscard]] std::vector<NamedValue> group(std::string_view port) const;

  /// An output that is never set is absent. An undeclared one throws std::logic_error.
  void out(std::string_view port, Value value);
  [[nodiscard]] const std::vector<std::string>& output_names() const { return *output_names_; }
  [[nodiscard]] std::vector<Value>& outputs() { return outputs_; }

 private:
  std::vector<NamedValue> inputs_;
  const std::vector<std::string>* output_names_;
  std::vector<Value> outputs_;
};

}  // namespace flowrun
