#pragma once

#include <string_view>
#include <vector>

#include "core/graph.h"
#include "runtime/value.h"

namespace flowrun {

/// The values under `[state]`. Each keeps the kind of its initial value.
class StateValues {
 public:
  explicit StateValues(const std::vector<GraphState>& declared);

  [[nodiscard]] Value get(int index) const;
  /// Returns false, and changes nothing, if the value is not finite.
  bool set(const std::string& name, const Value& value);
  /// Live tensors, by name.
  [[nodiscard]] const TensorMap& tensors() const { return by_name_; }

 private:
  std::vector<Tensor> in_order_;
  TensorMap by_name_;
};

}  // namespace flowrun
