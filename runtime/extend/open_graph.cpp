#include "runtime/extend/open_graph.h"

#include "runtime/extend/installation.h"
#include "runtime/extend/plugin.h"
#include "runtime/registry.h"
#include "runtime/weights/hub.h"
#include "runtime/weights/stored_weights.h"

namespace flowrun {

LoadResult open_graph(LoadRequest request) {
  request.recipes = recipe_folder();
  request.load_plugin = load_plugin;
  request.stored_options = [inspects = request.only_to_inspect](const std::string& place,
                                                                const std::string& name,
                                                                const ModelSpec& spec) {
    // Weights that are missing are the run's to report, since a resumed run does without them.
    const bool downloads = !inspects && place.starts_with(hub_prefix);
    return downloads || StoredWeights::at_hand(place) ? StoredWeights(place).options(name, spec)
                                                      : Literal();
  };
  return load_graph(request, Registry::instance().catalog);
}

}  // namespace flowrun
