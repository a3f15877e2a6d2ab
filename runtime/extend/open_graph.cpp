#include "runtime/extend/open_graph.h"

#include "runtime/extend/installation.h"
#include "runtime/extend/plugin.h"
#include "runtime/registry.h"

namespace flowrun {

LoadResult open_graph(LoadRequest request) {
  request.recipes = recipe_folder();
  request.load_plugin = load_plugin;
  return load_graph(request, Registry::instance().catalog);
}

}  // namespace flowrun
