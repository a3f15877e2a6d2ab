#include "core/check/plugins.h"

#include "core/check/options.h"
#include "core/check/values.h"
#include "core/read/arguments.h"
#include "core/read/lookup.h"

namespace flowrun {

void load_plugins(const LoadRequest& request, LoadContext& load) {
  const Literal* written = load.document.find("plugins");
  if (written == nullptr) return;
  Literal::List loaded;
  for (const Literal& entry : one_or_many(*written)) {
    const auto name = load.params.resolve(entry, Splice::plain);
    if (name && name->is<Literal::None>()) continue;
    if (!name || !checked_value(*name, {"a plugin", OptionKind::text}, load.report))
      load.report.fatal(entry.where, "cannot tell which plugin to load", "name a .so file");
    const std::string file = find_named_file(*name);
    if (!request.loads_plugins) {
      load.graph.lacks_plugins = true;
      load.report.warning(name->where, "the plugin is not loaded, so its types are not known",
                          "if you trust its code, add --load-plugins");
      continue;
    }
    try {
      if (!request.load_plugin) throw InputError("this program loads no plugins");
      request.load_plugin(file);
    } catch (const InputError& error) {
      load.report.fatal(name->where, error.what());
    }
    loaded.push_back(escaped(file));
  }
  slot(load.resolved, "plugins") = loaded;
}

}  // namespace flowrun
