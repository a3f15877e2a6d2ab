#include "core/check/model_facts.h"

#include <algorithm>

#include "core/check/options.h"
#include "core/expr/host.h"
#include "core/read/table.h"
#include "core/read/words.h"
#include "core/report.h"

namespace flowrun {
namespace {

Literal fact_of(const GraphModel& model, const std::string& name, bool may_run_code) {
  const ModelSpec& spec = *model.spec;
  // A fixed type's options follow the params, and not the other way round.
  if (!spec.facts || (!spec.open && index_of(spec.options, name) >= 0)) return {};
  if (model.options.has(name)) return model.options.literal(name);
  const bool sound = std::ranges::all_of(spec.options, [&](const OptionSpec& option) {
    return option.optional || model.options.has(option.name);
  });
  if (!sound || (spec.open && !may_run_code)) return {};
  const Literal facts = spec.facts(model.options);
  const Literal* fact = facts.find(name);
  return fact != nullptr ? *fact : Literal();
}

}  // namespace

std::vector<std::string> adopt_facts(const Graph& declared, bool may_run_code, Literal& document) {
  std::vector<std::string> changed;
  for (const GraphParam& param : declared.params) {
    const Literal* source = document.find("params")->find(param.name)->find("fact");
    if (source == nullptr || !source->is<std::string>()) continue;
    const std::string name = source->as<std::string>();
    const GraphModel* model = find_model(declared, name);
    if (model == nullptr || model->spec == nullptr) continue;
    try {
      const Literal fact = fact_of(*model, name.substr(name.find('.') + 1), may_run_code);
      if (fact.is<Literal::None>() || host::equal(fact, param.value)) continue;
      Literal& target = slot_at(document, {"params", param.name, "default"}, model->where);
      if (on_command_line(target.where)) continue;
      target = located(fact, model->where);
      changed.push_back(param.name + " = " + fact.str());
    } catch (const std::exception&) {
      // Building the model fails in the same way, once the graph has been checked.
      break;
    }
  }
  return changed;
}

}  // namespace flowrun
