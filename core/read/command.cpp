#include "core/read/command.h"

#include "core/expand/template.h"
#include "core/read/arguments.h"
#include "core/read/table.h"

namespace flowrun {

std::vector<std::string> pinned_arguments(const std::vector<std::string>& overrides,
                                          const std::vector<GraphParam>& params) {
  std::vector<std::string> pinned;
  for (const std::string& argument : overrides) {
    const std::string key = key_of_argument(argument);
    const int index = index_of(params, key);
    if (index < 0 || params[index].type != "path" || params[index].value.is<Literal::None>()) {
      pinned.push_back(argument);
      continue;
    }
    const Literal& path = params[index].value;
    pinned.push_back(key + "=" + (path.is<std::string>() ? path.as<std::string>() : path.str()));
  }
  return pinned;
}

Literal length_params(const Literal& document, const std::string& flow) {
  Literal found = Literal::Table{};
  std::vector<Literal> readers;
  const Literal* flows = document.find("flow");
  for (const Literal::Entry& key : entries_of(flows != nullptr ? flows->find(flow) : nullptr)) {
    if (key.key == "steps" || key.key == "until") readers.push_back(key.value);
  }
  for (std::size_t next = 0; next < readers.size(); ++next) {
    for (const Literal::Entry& param : entries_of(document.find("params"))) {
      const Literal* type = param.value.find("type");
      if (find_entry(&found, param.key) != nullptr ||
          !mentions_param(readers[next], param.key, document) ||
          (type != nullptr && type->str() == Literal("path").str()))
        continue;
      const Literal* value = param.value.find("default");
      readers.push_back(slot(found, param.key) = value != nullptr ? *value : Literal());
    }
  }
  return found;
}

}  // namespace flowrun
