#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/check/context.h"
#include "core/read/table.h"

namespace flowrun {

/// The declared type whose options are read.
struct OptionOwner {
  const std::string& type;
  const std::vector<OptionSpec>& options;
  std::vector<std::string> other_keys;  ///< Allowed in the table, and read by the caller.
  bool switched_off = false;            ///< So it may lack required options.
};

/// Checks the table's options and fills in defaults. Options that are at fault are left out.
Options read_options(const Literal& given, const OptionOwner& owner, const Place& place);

/// One key of the table as such an option: none if it is not written and has no default, and
/// nothing after an error.
std::optional<Literal> read_option(const Literal& table, const OptionSpec& spec,
                                   const Place& place);

/// Runs a type's own check, if it has one, and reports what it finds.
void run_own_check(const OptionCheck& check, const Options& options,
                   const std::vector<std::string>& wires, const Place& place);

/// The table's `type`, if it is one of `known`; otherwise an error. `siblings` are the names of the
/// tables beside it, since a table without a type is often a misspelt change to one of those.
std::optional<std::string> read_type(const Literal& table, std::string_view kind,
                                     const std::vector<std::string>& known,
                                     const std::vector<std::string>& siblings, const Place& place);

template <class Map>
std::vector<std::string> types_in(const Map& specs) {
  std::vector<std::string> types;
  types.reserve(specs.size());
  for (const auto& spec : specs) types.push_back(spec.first);
  return types;
}

/// The model of a `method` option: "codec" for "codec.encode".
std::string model_of(const std::string& method);

/// The model of a `method` option; null if there is none.
const GraphModel* find_model(const Graph& graph, const std::string& method);

/// Null if the model has no such method, or is itself at fault. An open model has only its first.
const MethodSpec* find_method(const Graph& graph, const std::string& method);

/// The values of the node's options of one kind, where that kind is a single name.
std::vector<std::string> options_of_kind(const GraphNode& node, OptionKind kind);

}  // namespace flowrun
