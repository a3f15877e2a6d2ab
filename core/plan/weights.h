#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/graph.h"

// The one place that decides where a model's weights come from.
namespace flowrun {

/// A file or folder that holds a single model.
struct LoneModel {
  std::string name;
  std::string type;  ///< Empty if it does not tell.
};

/// What the command settles, besides the graph.
struct WeightChoice {
  std::string run = {};               ///< The run that the flow applies or resumes; may be empty.
  std::set<std::string> frozen = {};  ///< They keep their own `weights` even then.
  /// Training starts a copy, such as a moving average, anew from its original. A flow that only
  /// applies models takes the stored copy, if there is one.
  bool trains = true;
  /// The stored model that stands in for another, as it does when training evaluates the flow.
  std::map<std::string, std::string> stand_ins = {};
  std::optional<LoneModel> lone_init = {};  ///< Set if that is what `init` names.
};

struct WeightOrigin {
  enum class Kind { fresh, copy, own, init, run };

  Kind kind = Kind::fresh;
  std::string place = {};               ///< Empty unless the weights are stored.
  std::vector<std::string> names = {};  ///< What they may be stored under there, best first.
};

WeightOrigin origin_of_weights(const GraphModel& model, const Graph& graph,
                               const WeightChoice& choice);

/// The models that the flow is of no use with unless they are trained: it takes them as they are,
/// and the graph has a way to train them.
std::set<std::string> models_needed_trained(const Graph& graph, const GraphFlow& flow);

}  // namespace flowrun
