#include "core/describe/schema.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/describe/phrases.h"

namespace flowrun {
namespace {

using Json = nlohmann::ordered_json;

/// What the language fixes. The types' declarations fill in the rest.
constexpr std::string_view language_schema = R"json({
  "$schema": "http://json-schema.org/draft-07/schema#",
  "title": "flowrun graph",
  "type": "object",
  "required": ["format"],
  "properties": {
    "format": {"const": 1, "description": "The version of the graph language."},
    "extends": {"type": "string", "description": "A graph file or recipe to start from."},
    "include": {"type": ["array", "string"], "description": "Files of subgraphs, flows, params, presets and defines."},
    "plugins": {"type": ["array", "string"], "description": "Libraries that add types. They run code."},
    "params": {"type": "object", "description": "Values that the command line sets.",
               "additionalProperties": {"$ref": "#/definitions/param"}},
    "define": {"type": "object", "description": "Named expressions, with arguments or without."},
    "preset": {"type": "object", "description": "Named sets of changes."},
    "model": {"type": "object", "additionalProperties": {"$ref": "#/definitions/model"}},
    "optimizer": {"type": "object", "additionalProperties": {"$ref": "#/definitions/optimizer"}},
    "state": {"type": "object", "description": "Flags and numbers that outlive a step."},
    "init": {"type": "object", "description": "Weights that a new run starts from.", "properties": {
      "from": {"description": "A run, a checkpoint or a file."},
      "models": {"description": "A list of models, or ours = theirs."},
      "partial": {"description": "Allows missing and extra tensors."},
      "untrained": {"description": "Lets a flow that needs trained weights do without them."},
      "required": {"description": "Refuses to start without weights."}}},
    "flow": {"type": "object", "additionalProperties": {"properties": {
      "help": {"description": "One line."},
      "steps": {"description": "How many steps to take."},
      "until": {"description": "Ends the flow when it holds."},
      "precision": {"description": "float32, bf16 or fp16; the param of that name if left out."},
      "prefetch": {"description": "The batches that are prepared ahead of the step."},
      "builds_on": {"description": "An earlier flow, whose run this one starts from."},
      "inherits": {"description": "The models that it takes from there; all if left out."},
      "outputs": {"description": "What an eval of this flow yields."}}}},
    "subgraph": {"type": "object", "additionalProperties": {"properties": {
      "help": {"description": "One line."},
      "params": {"additionalProperties": {"$ref": "#/definitions/param"}},
      "inputs": {"description": "The names of its inputs."},
      "outputs": {"description": "Expressions by name, or a node's name."}}}}
  },
  "additionalProperties": {"type": "object", "description": "The nodes of a flow or subgraph.",
                           "additionalProperties": {"$ref": "#/definitions/node"}},
  "definitions": {
    "deferred": {"description": "Computed from params, or removed from the parent.", "anyOf": [
      {"type": "string", "pattern": "\\$\\{"}, {"type": "object", "required": ["remove"]}]},
    "param": {"properties": {
      "type": {"enum": ["flag", "integer", "number", "text", "path", "list", "any"]},
      "default": {"description": "May read other params."},
      "help": {"description": "One line."},
      "optional": {"description": "Without a value the param is none."},
      "choices": {"description": "The allowed values."},
      "min": {"description": "The lowest allowed value."},
      "max": {"description": "The highest allowed value."},
      "fact": {"description": "A model's fact that it follows, as in codec.sample_rate."},
      "if_unset": {"description": "{ preset = ..., say = ... }"}}},
    "node": {"type": ["object", "string"], "properties": {
      "in": {"description": "Wires by input name; a single one wires the first input."},
      "when": {"description": "The node runs only if this expression is true."},
      "every": {"description": "Runs the node after each n-th step."},
      "concurrency": {"description": "Above batch, the most items that it takes at once."},
      "needs": {"description": "The node is skipped whenever one of these is."},
      "otherwise": {"description": "What the node yields when it is skipped."},
      "repeat": {"description": "Runs a subgraph so often, its outputs feeding its inputs."},
      "after": {"description": "The node of the parent graph that this one follows."},
      "remove": {"description": "Removes the parent graph's node."}}},
    "model": {"properties": {
      "copy_of": {"description": "An earlier model that this one starts as a copy of."},
      "weights": {"description": "A file or folder to load."},
      "stored_as": {"description": "The name that the weights are searched for first."},
      "trained_by": {"description": "{ graph, preset, set }: a run that stands in for missing weights."},
      "remember": {"description": "Params that whoever loads this model's weights gets too."},
      "recompute": {"description": "Saves memory by running its blocks again in the backward pass."},
      "insists_on": {"description": "Those of them that only a training of the model may change."},
      "remove": {"description": "Removes the parent graph's model."}}},
    "optimizer": {"properties": {
      "remove": {"description": "Removes the parent graph's optimizer."}}}
  }
})json";

Json literal_as_json(const Literal& value) {
  if (value.is<bool>()) return value.as<bool>();
  if (value.is<std::int64_t>()) return value.as<std::int64_t>();
  if (value.is<double>()) return value.as<double>();
  if (value.is<std::string>()) return value.as<std::string>();
  if (value.is<Literal::List>()) {
    Json list = Json::array();
    for (const Literal& element : value.as<Literal::List>())
      list.push_back(literal_as_json(element));
    return list;
  }
  Json table = Json::object();
  for (const Literal::Entry& entry : value.as<Literal::Table>())
    table[entry.key] = literal_as_json(entry.value);
  return table;
}

Json or_deferred(const Json& schema) {
  Json either;
  either["anyOf"] = Json::array({schema, Json::object({{"$ref", "#/definitions/deferred"}})});
  return either;
}

Json value_schema(const OptionSpec& option, OptionKind kind) {
  Json schema = Json::object();
  const auto holding = [&](const char* type, const char* key, OptionKind inner) {
    schema["type"] = type;
    schema[key] = value_schema(option, inner);
  };
  switch (kind) {
    case OptionKind::schedule:
    case OptionKind::paths:
    case OptionKind::layers:
    case OptionKind::any:
      return schema;
    case OptionKind::flag:
      schema["type"] = "boolean";
      break;
    case OptionKind::integer:
    case OptionKind::number:
      schema["type"] = kind == OptionKind::integer ? "integer" : "number";
      if (!std::isinf(option.range.min))
        schema[option.range.above_min ? "exclusiveMinimum" : "minimum"] = option.range.min;
      if (!std::isinf(option.range.max)) schema["maximum"] = option.range.max;
      break;
    case OptionKind::integers:
      holding("array", "items", OptionKind::integer);
      break;
    case OptionKind::numbers:
      holding("array", "items", OptionKind::number);
      break;
    case OptionKind::texts:
    case OptionKind::models:
      holding("array", "items", OptionKind::text);
      break;
    case OptionKind::number_table:
      holding("object", "additionalProperties", OptionKind::number);
      break;
    case OptionKind::model_map:
      holding("object", "additionalProperties", OptionKind::text);
      break;
    default:
      schema["type"] = "string";
      if (!option.choices.empty()) schema["enum"] = option.choices;
  }
  return or_deferred(schema);
}

void add_wire_schemas(const NodeSpec& spec, Json& properties) {
  for (const PortSpec& port : spec.inputs) {
    properties["in"]["properties"][port.name]["description"] = as_sentence(port.help);
    if (port.optional && !properties.contains(port.name))
      properties[port.name]["description"] = as_sentence(port.help);
  }
}

/// Adds the choice of `type` to a definition, and the keys that each choice brings.
template <class Specs>
void add_type_schemas(const Specs& specs, Json& definition) {
  Json choices = Json::array();
  Json cases = Json::array();
  for (const auto& [name, spec] : specs) {
    choices.push_back(Json::object({{"const", name}, {"description", as_sentence(spec.help)}}));
    Json properties = {{"type", Json::object()}};
    for (const auto& shared : definition["properties"].items())
      properties[shared.key()] = Json::object();
    for (const OptionSpec& option : spec.options) {
      Json& schema = properties[option.name] = value_schema(option, option.kind);
      schema["description"] = as_sentence(option.help);
      if (!option.default_value.is<Literal::None>())
        schema["default"] = literal_as_json(option.default_value);
    }
    if constexpr (std::is_same_v<typename Specs::mapped_type, NodeSpec>)
      add_wire_schemas(spec, properties);
    Json one;
    one["if"]["type"] = "object";
    one["if"]["required"] = Json::array({"type"});
    one["if"]["properties"]["type"]["const"] = name;
    one["then"] = {{"properties", properties}, {"additionalProperties", false}};
    cases.push_back(std::move(one));
  }
  choices.push_back(
      Json::object({{"type", "string"}, {"description", "A subgraph, or a plugin's type."}}));
  definition["properties"]["type"]["anyOf"] = choices;
  definition["allOf"] = cases;
}

}  // namespace

std::string graph_schema(const Catalog& catalog) {
  Json schema = Json::parse(language_schema);
  add_type_schemas(catalog.nodes, schema["definitions"]["node"]);
  add_type_schemas(catalog.models, schema["definitions"]["model"]);
  add_type_schemas(catalog.optimizers, schema["definitions"]["optimizer"]);
  return schema.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace flowrun
