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

/// Whether the flow to be run reads weights from one of these places. The graph may have mistakes.
bool needs_any(const std::set<std::string>& places, const Graph& graph, const std::string& flow) {
  const GraphFlow* to_run = graph.find_flow(flow.empty() ? "train" : flow);
  if (to_run == nullptr || places.contains(graph.init.from)) return true;
  std::set<std::string> spare = frozen_models(graph);
  for (const std::string& name : models_used_by(graph, *to_run)) spare.erase(name);
  for (const GraphModel& model : graph.models) spare.erase(model.copy_of);
  return std::ranges::any_of(graph.models, [&](const GraphModel& model) {
    return places.contains(model.weights) && !spare.contains(model.name);
  });
}

}  // namespace

LoadResult open_graph(LoadRequest request) {
  std::set<std::string> to_download;
  bool downloads = false;
  request.recipes = recipe_folder();
  request.load_plugin = load_plugin;
  request.stored_options = [&](const std::string& place, const std::string& name,
                               const ModelSpec& spec) {
    const bool on_hub = place.starts_with(hub_prefix);
    if ((on_hub && downloads) || StoredWeights::at_hand(place))
      return StoredWeights(place).options(name, spec);
    if (on_hub) to_download.insert(place);
    // Weights that are missing are the run's to report, since a resumed run does without them.
    return Literal();
  };
  LoadResult result = load_graph(request, Registry::instance().catalog);
  downloads = !request.only_to_inspect && !to_download.empty() &&
              needs_any(to_download, result.graph, request.flow);
  return downloads ? load_graph(request, Registry::instance().catalog) : result;
}

}  // namespace flowrun
