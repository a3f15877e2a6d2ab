#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "runtime/value.h"

namespace flowrun {

/// A folder in which other software keeps one model. Each function may throw InputError.
struct WeightFormat {
  std::string model_type;  ///< The type of ours that it fits.
  std::function<bool(const std::filesystem::path&)> recognises;
  /// A table of that type's options.
  std::function<Literal(const std::filesystem::path&)> options;
  /// Under our names.
  std::function<TensorMap(const std::filesystem::path&)> tensors;
};

/// One of these at namespace scope lets `init` and `weights` read the format.
struct RegisterWeightFormat {
  explicit RegisterWeightFormat(WeightFormat (*describe)()) noexcept;
};

/// Null for our own weights, and for whatever no format recognises.
const WeightFormat* foreign_format_of(const std::filesystem::path& folder);

}  // namespace flowrun
