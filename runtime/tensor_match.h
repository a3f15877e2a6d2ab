#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/value.h"

namespace flowrun {

/// How stored tensors differ from the live ones that they are meant for.
struct Mismatch {
  std::vector<std::string> missing;
  std::vector<std::string> unused;
  std::vector<std::string> misshapen;  ///< With both shapes.
  std::size_t matched = 0;

  [[nodiscard]] bool any() const { return missing.size() + unused.size() + misshapen.size() > 0; }
  /// Up to `most` of each kind, each after a line break.
  [[nodiscard]] std::string str(std::size_t most = SIZE_MAX) const;
};

/// Copies, in place, every stored tensor that fits a live one, and says what did not.
Mismatch copy_matching(const TensorMap& stored, const TensorMap& live);

}  // namespace flowrun
