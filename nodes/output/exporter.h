#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "core/options.h"
#include "runtime/model.h"

namespace flowrun {

/// How a type of model is written for the software that knows it. Other types get their weights and
/// facts written as they are.
struct Exporter {
  std::string model_type;
  /// In the order in which they take their places: the last makes the folder a model.
  std::vector<std::string> files;
  /// Throws InputError if the model cannot go there.
  std::function<void(const Options&, const std::filesystem::path& folder)> check;
  /// Fills a new folder, reads it back, and returns the largest relative error that it then found.
  std::function<double(Model&, const Options&, const std::filesystem::path& folder, at::Device)>
      write;
};

/// Under the names of a `state_dict`. Returns 0 if the file reads back the same, and otherwise 1.
double write_weights(const Model& model, const std::filesystem::path& file);

/// One of these at namespace scope gives `export_model` the format.
struct RegisterExporter {
  explicit RegisterExporter(Exporter (*describe)()) noexcept;
};

}  // namespace flowrun
