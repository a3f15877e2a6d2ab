#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "core/diagnostic.h"
#include "core/graph.h"
#include "core/spec.h"

namespace flowrun {

struct LoadRequest {
  std::filesystem::path file;
  std::vector<std::string> overrides = {};  ///< "batch=8" or "train.load.seconds=2"
  std::string preset = {};
  /// The flow to be run; empty for `train` or the only one. A param without a value is an error
  /// only if this flow, a flow that it evaluates, a model or an optimizer reads it; other flows
  /// that read one are left out.
  std::string flow = {};
  /// The graph is only to be drawn or checked: keys that read a param without a value are left out
  /// instead.
  bool only_to_inspect = false;
  bool implies_preset = true;  ///< Whether a param's `if_unset` may choose a preset.
  /// The folder of shipped graphs, where names and includes that are not found are looked up.
  std::filesystem::path recipes = {};
  /// Adds the types of one of the graph's `plugins` to the catalog, or throws InputError.
  std::function<void(const std::filesystem::path&)> load_plugin = {};
  /// The options, by name, of the model that is stored at `place` under `name`; none if they are
  /// not known. May throw InputError.
  std::function<Literal(const std::string& place, const std::string& name, const ModelSpec&)>
      stored_options = {};
  /// The run that the flow applies or resumes, whose weights count in place of `init`.
  std::filesystem::path run = {};
  /// Overrides that follow from the command, but are not part of it.
  std::vector<std::string> implied = {};
  /// By name, replaces params' defaults after the arguments have.
  Literal param_defaults = {};
  bool loads_plugins = true;
  bool accept_changes = false;  ///< Weights may be used with other settings than their own.
};

struct LoadResult {
  Graph graph;  ///< Fit to run only when `ok()`.
  Diagnostics diagnostics;

  /// No diagnostic is an error.
  [[nodiscard]] bool ok() const;
};

/// Reads, expands, checks and plans a graph file. Mistakes are collected, never thrown.
LoadResult load_graph(const LoadRequest& request, const Catalog& catalog);

}  // namespace flowrun
