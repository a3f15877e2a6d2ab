#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/plan/weights.h"
#include "core/spec.h"
#include "runtime/store/model_note.h"
#include "runtime/weight_format.h"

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
  /// Set if it holds a single model, which any name then reads.
  [[nodiscard]] std::optional<LoneModel> lone_model() const;

  /// Of the first of these models that it has; empty if it has none.
  [[nodiscard]] TensorMap tensors(const std::vector<std::string>& models) const;
  [[nodiscard]] ModelNote note(const std::vector<std::string>& models) const;

  /// The options that the model was made with; none if it has another type, or they are unknown.
  [[nodiscard]] Literal options(const std::string& model, const ModelSpec& spec) const;

 private:
  [[nodiscard]] std::filesystem::path file_of(const std::string& model) const;
  [[nodiscard]] ModelNote note_of(const std::string& model) const;

  std::filesystem::path path_;
  const WeightFormat* format_ = nullptr;
};

}  // namespace flowrun
