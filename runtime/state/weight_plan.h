#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/plan/weights.h"
#include "runtime/store/model_note.h"

namespace flowrun {

class Session;

/// Where each model of a run gets its weights. Only rank 0 makes one. Refusals are InputErrors.
class WeightPlan {
 public:
  /// `whole` is the graph with all its models, and `needed` has those of the flow. `run` is the run
  /// folder that the command names.
  WeightPlan(const Graph& whole, const Graph& needed, const GraphFlow& flow,
             std::filesystem::path run);

  [[nodiscard]] const WeightOrigin& origin(const std::string& model) const {
    return origins_.at(model);
  }

  /// Refuses if the flow needs trained weights that nothing gives.
  void expect_trained() const;

  /// Gives the models their first weights, and says where from. Lists every tensor that does not
  /// fit. Returns what `digest_at_origin` would, for those that it loaded.
  std::map<std::string, std::string> load(Session& session,
                                          const std::set<std::string>& models) const;
  std::map<std::string, std::string> load(Session& session) const;

  /// These two know nothing of weights that are not stored, or not at hand.
  [[nodiscard]] std::optional<std::string> digest_at_origin(const std::string& model) const;
  [[nodiscard]] ModelNote note(const std::string& model) const;

 private:
  [[noreturn]] void refuse_untrained(const std::string& model) const;

  const Graph* graph_;
  const GraphFlow* flow_;
  std::filesystem::path run_;
  std::set<std::string> needed_trained_;
  std::map<std::string, WeightOrigin> origins_;
};

/// The flow applies models that the graph trains, and nothing else says where their weights are.
bool applies_the_run(const Graph& graph, const GraphFlow& flow);

}  // namespace flowrun
