#pragma once

#include <c10/core/Device.h>

#include "core/graph.h"
#include "runtime/value.h"

namespace flowrun {

/// While it lives, this thread's matrix products and convolutions on the device use 16 bits. With
/// float32 it does nothing.
class Autocast {
 public:
  Autocast(Precision precision, at::Device device);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  at::DeviceType device_;
  bool turned_on_;
};

/// A tensor of 16-bit floats as float32, and any other value as it is.
Value widened(const Value& value);

/// The index of the optimizer whose backward pass goes through the node, or -1. Gradients that the
/// node takes itself must use that optimizer's loss scale.
int optimizer_behind(const GraphFlow& flow, const GraphNode& node);

/// What keeps fp16 gradients in range: a factor that halves when they overflow, and grows after a
/// stretch in which they do not.
class LossScale {
 public:
  /// Takes an optimizer's options.
  explicit LossScale(const Options& options);

  [[nodiscard]] double value() const { return value_.item<double>(); }
  void count_finite_step();
  /// Returns false if the scale was at its floor already.
  bool back_off();
  [[nodiscard]] TensorMap state() const;

 private:
  std::int64_t interval_;
  double growth_;
  Tensor value_;
  Tensor finite_steps_;
};

}  // namespace flowrun
