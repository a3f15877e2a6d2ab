#pragma once

#include <cstdint>

#include "runtime/model.h"

namespace flowrun {

/// Normalizes each item of [batch, channels, ...] over each group of channels, then scales and
/// shifts each channel.
class GroupNorm {
 public:
  GroupNorm(const Scope& scope, std::int64_t groups, std::int64_t channels);

  Tensor operator()(const Tensor& input) const;
  /// The same plus `addend`, if that is defined. It may overwrite `signal`.
  [[nodiscard]] Tensor consume(const Tensor& signal, const Tensor& addend = {}) const;

 private:
  std::int64_t groups_;
  Tensor weight_;
  Tensor bias_;
};

}  // namespace flowrun
