#pragma once

#include <filesystem>
#include <string>

#include "core/spec.h"
#include "runtime/weights/formats.h"

namespace flowrun {

/// What `init` or `weights` names: a run folder, a checkpoint, a safetensors file, a folder of such
/// files, a folder in a foreign format, or "hf:OWNER/NAME". Everything here throws InputError.
class StoredWeights {
 public:
  explicit StoredWeights(const std::string& given);

  /// Whether the weights are there, without a download.
  static bool at_hand(const std::string& given);

  /// For a run folder, its newest checkpoint.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// Null for our own.
  [[nodiscard]] const WeightFormat* foreign_format() const { return format_; }
  /// Then any name reads that one model.
  [[nodiscard]] bool holds_one_model() const;

  /// Empty if there is no such model.
  [[nodiscard]] TensorMap tensors(const std::string& model) const;
  /// The options that the model was made with; none if it has another type, or they are unknown.
  [[nodiscard]] Literal options(const std::string& model, const ModelSpec& spec) const;

 private:
  std::filesystem::path path_;
  const WeightFormat* format_ = nullptr;
};

}  // namespace flowrun
