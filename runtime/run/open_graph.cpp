#include "runtime/run/open_graph.h"

#include <algorithm>
#include <set>

#include "core/plan/needed.h"
#include "runtime/host/plugin.h"
#include "runtime/hub.h"
#include "runtime/installation.h"
#include "runtime/registry.h"
#include "runtime/weights/stored_weights.h"

namespace flowrun {
namespace {

/// Whether the flow to be run reads weights from the place. The graph may have mistakes.
bool needs(const std::string& place, const Graph& graph, const std::string& flow) {
  const GraphFlow* to_run = graph.find_flow(flow.empty() ? "train" : flow);
  if (to_run == nullptr || place == graph.init.from) return true;
  std::set<std::string> spare = frozen_models(graph);
  for (const std::string& name : models_used_by(graph, *to_run)) spare.erase(name);
  for (const GraphModel& model : graph.models) spare.erase(model.copy_of);
  return std::ranges::any_of(graph.models, [&](const GraphModel& model) {
    return model.weights == place && !spare.contains(model.name);
  });
}

}  // namespace

LoadResult open_graph(LoadRequest request) {
  std::set<std::string> missing;
  std::set<std::string> to_download;
  request.recipes = recipe_folder();
  request.load_plugin = load_plugin;
  request.stored_options = [&](const std::string& place, const std::string& name,
                               const ModelSpec& spec) {
    if (to_download.contains(place) || StoredWeights::at_hand(place))
      return StoredWeights(place).options(name, spec);
    if (place.starts_with(hub_prefix)) missing.insert(place);
    // Weights that are missing are the run's to report, since a resumed run does without them.
    return Literal();
  };
  LoadResult result = load_graph(request, Registry::instance().catalog);
  for (const std::string& place : missing) {
    if (!request.only_to_inspect && needs(place, result.graph, request.flow))
      to_download.insert(place);
  }
  return to_download.empty() ? result : load_graph(request, Registry::instance().catalog);
}

}  // namespace flowrun
