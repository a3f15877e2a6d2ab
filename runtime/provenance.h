#pragma once

#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/graph.h"

namespace flowrun {

class Models;

/// Ties files and weights to the models and params that they were made with, and refuses them, with
/// an InputError, beside others. Any thread may use it once the weights are loaded.
class Provenance {
 public:
  struct Settings {
    std::set<std::string> frozen;   ///< The models that the run's flow does not change.
    std::vector<GraphModel> spare;  ///< They have `weights`, and the flow has no use for them.
    bool accepts_changes = false;
  };

  Provenance(const Graph& graph, const Models& models, Settings settings)
      : graph_(&graph), models_(&models), settings_(std::move(settings)) {}

  /// The user has asked to go on with files and weights that do not belong together.
  [[nodiscard]] bool accepts_changes() const { return settings_.accepts_changes; }
  /// A digest of what gives the files that a model of the run makes their meaning.
  std::string identity(const std::string& model);

  /// For a file that the flow writes: its frozen models, and this table of params. Empty if there
  /// are none of either.
  std::string note_for(const GraphFlow& flow, const Literal& params);

  /// Of a file that is about to be used.
  void check_file(const std::string& note);

  /// `made_with` is the fact of that name of the model's weights.
  void check_weights(const std::string& model, const nlohmann::json& made_with);

  /// The identities of the models that made the files so far.
  std::map<std::string, std::string> makers_of_files();

 private:
  std::optional<std::string> identity_of_frozen(const std::string& name, bool spare_too);
  void expect(const nlohmann::json& identities, const std::string& product, bool spare_too);

  const Graph* graph_;
  const Models* models_;
  Settings settings_;
  std::recursive_mutex mutex_;
  std::map<std::string, std::string> identities_;
  std::map<std::string, std::pair<std::string, std::string>> expected_;  ///< And by whom.
  std::set<std::string> sound_notes_;
  std::map<std::string, std::string> makers_of_files_;
};

}  // namespace flowrun
