#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/graph.h"
#include "runtime/batch_share.h"
#include "runtime/value.h"

namespace flowrun {

/// A weighted mean for each of some names, over values that arrive step by step.
class RunningMeans {
 public:
  /// What a value that is not finite does.
  enum class NonFinite { is_left_out, spoils_the_mean };

  /// One for each wire.
  RunningMeans(const std::vector<Wire>& wires, NonFinite non_finite);

  /// A tensor counts with the mean of its elements on all ranks, without its padding, and an
  /// absent value not at all. This does not wait for the device.
  void add(const std::string& name, const Value& value, double weight, const BatchShare& share);
  /// Nothing if no value counted.
  [[nodiscard]] std::optional<double> mean(const std::string& name) const;
  void clear();

  /// Live tensors: the sum and the weight of each name.
  [[nodiscard]] const TensorMap& state() const;

 private:
  struct Arrival {
    Tensor totals;
    Tensor value;
    double weight;
  };

  void count_arrivals() const;

  NonFinite non_finite_;
  TensorMap totals_;
  mutable std::vector<Arrival> arrivals_;
};

}  // namespace flowrun
