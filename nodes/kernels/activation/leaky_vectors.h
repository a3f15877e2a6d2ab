#pragma once

#include "nodes/kernels/activation/leaky.h"
#include "nodes/kernels/simd.h"

namespace flowrun::kernels::inline FLOWRUN_SIMD {

inline simd::Vec activated(Leaky leaky, simd::Vec value) {
  value = value > 0 ? value : value * leaky.slope;
  value = value > leaky.limit ? simd::broadcast(leaky.limit) : value;
  return value < -leaky.limit ? simd::broadcast(-leaky.limit) : value;
}

/// Takes a gradient back through the activation that gave `output`.
inline simd::Vec before_activation(Leaky leaky, simd::Vec gradient, simd::Vec output) {
  gradient = output > 0 ? gradient : gradient * leaky.slope;
  return (output > 0 ? output : -output) >= leaky.limit ? simd::Vec{} : gradient;
}

}  // namespace flowrun::kernels::inline FLOWRUN_SIMD
