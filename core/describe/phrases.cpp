#include "core/describe/phrases.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/text.h"

namespace flowrun {
namespace {

const std::map<OptionKind, std::string> kind_words = {{OptionKind::flag, "flag"},
                                                      {OptionKind::integer, "integer"},
                                                      {OptionKind::number, "number"},
                                                      {OptionKind::text, "text"},
                                                      {OptionKind::path, "path"},
                                                      {OptionKind::file, "file"},
                                                      {OptionKind::texts, "texts"},
                                                      {OptionKind::integers, "integers"},
                                                      {OptionKind::numbers, "numbers"},
                                                      {OptionKind::number_table, "numbers by name"},
                                                      {OptionKind::schedule, "schedule"},
                                                      {OptionKind::model, "model"},
                                                      {OptionKind::written_model, "model"},
                                                      {OptionKind::method, "method"},
                                                      {OptionKind::models, "models"},
                                                      {OptionKind::model_map, "models by name"},
                                                      {OptionKind::optimizer, "optimizer"},
                                                      {OptionKind::flow, "flow"},
                                                      {OptionKind::paths, "paths"},
                                                      {OptionKind::layers, "layers"},
                                                      {OptionKind::any, "any"}};

std::string allowed_values(const OptionSpec& option) {
  if (!option.choices.empty()) return fmt::format("{}", fmt::join(option.choices, " / "));
  std::string words = kind_words.at(option.kind);
  const Range& range = option.range;
  if (!std::isinf(range.min))
    words += fmt::format(" {} {}", range.above_min ? ">" : ">=", range.min);
  if (!std::isinf(range.max))
    words += fmt::format("{} <= {}", std::isinf(range.min) ? "" : ",", range.max);
  return words;
}

DescribedTable option_table(const std::vector<OptionSpec>& options) {
  DescribedTable table{{"Option", "Takes", "Default", "Meaning"}, {}};
  for (const OptionSpec& option : options) {
    std::string default_value = option.optional ? "none" : "required";
    if (!option.default_value.is<Literal::None>()) default_value = option.default_value.str();
    table.rows.push_back(
        {option.name, allowed_values(option), default_value, as_sentence(option.help)});
  }
  return table;
}

void add_ports(DescribedTable& table, const std::vector<PortSpec>& inputs,
               const std::vector<PortSpec>& outputs) {
  for (const PortSpec& port : inputs) {
    table.rows.push_back({"in." + port.name + (port.group ? ".NAME" : ""),
                          port.optional ? "optional input" : "input", as_sentence(port.help)});
  }
  for (const PortSpec& port : outputs)
    table.rows.push_back({port.name, "output", as_sentence(port.help)});
}

std::vector<std::string> notes_on(const NodeSpec& spec) {
  const std::vector<std::pair<bool, std::string>> notes = {
      {spec.role == Role::source, "It starts the data lane."},
      {spec.placement == Placement::data, "It stands above `batch`."},
      {spec.placement == Placement::step, "It stands below `batch`."},
      {spec.outputs_from == Outputs::of_inputs, "Each wire is also an output."},
      {spec.outputs_from == Outputs::on_demand, "It has further outputs, which its data names."},
      {spec.role == Role::reduce, "It yields once, when its flow ends."},
      {spec.has(Effect::keeps_state), "Its state goes into checkpoints."},
      {spec.has(Effect::observes), "A run resumes although it was added, changed or removed."}};
  std::vector<std::string> true_notes;
  for (const auto& note : notes) {
    if (note.first) true_notes.push_back(note.second);
  }
  return true_notes;
}

DescribedType describe_node_type(const NodeSpec& spec) {
  std::vector<PortSpec> inputs = spec.inputs;
  if (spec.any_inputs) {
    inputs.push_back(*spec.any_inputs);
    inputs.back().name = "NAME";
  }
  DescribedTable ports{{"Port", "Role", "Meaning"}, {}};
  add_ports(ports, inputs, spec.outputs);
  return {"node", spec.type, spec.help, notes_on(spec), {ports, option_table(spec.options)}};
}

DescribedType describe_model_type(const ModelSpec& spec) {
  DescribedType type{"model", spec.type, spec.help, {}, {option_table(spec.options)}};
  if (spec.open)
    type.notes.emplace_back("A graph may name any of its methods, inputs and outputs.");
  for (const MethodSpec& method : spec.methods) {
    DescribedTable table{{"Method", "Role", "Meaning"},
                         {{method.name, "method", as_sentence(method.help)}}};
    add_ports(table, method.inputs, method.outputs);
    type.tables.push_back(std::move(table));
  }
  return type;
}

/// The last cell of a row, which starts at `indent`. It goes below if a terminal has no room there.
std::string last_cell(const std::string& text, std::size_t indent) {
  constexpr std::size_t widest = 100;
  constexpr std::size_t narrowest = 32;
  constexpr std::size_t below = 6;
  const std::size_t width = std::min(widest, terminal_width().value_or(widest));
  if (indent + std::min(narrowest, display_width(text)) > width)
    return '\n' + wrapped(std::string(below, ' ') + text, width, below);
  return wrapped(std::string(indent, ' ') + text, width, indent).substr(indent);
}

}  // namespace

std::vector<DescribedType> describe_types(const Catalog& catalog) {
  std::vector<DescribedType> types;
  for (const auto& node : catalog.nodes) types.push_back(describe_node_type(node.second));
  for (const auto& model : catalog.models) types.push_back(describe_model_type(model.second));
  for (const auto& [name, spec] : catalog.optimizers)
    types.push_back({"optimizer", name, spec.help, {}, {option_table(spec.options)}});
  for (const auto& [name, spec] : catalog.layers)
    types.push_back({"layer", name, spec.help, {}, {option_table(spec.options)}});
  for (DescribedType& type : types) {
    type.help = as_sentence(type.help);
    std::erase_if(type.tables, [](const DescribedTable& table) { return table.rows.empty(); });
  }
  return types;
}

std::string as_sentence(std::string text) {
  if (!text.empty() && text.back() != '.' && text.back() != '?') text += '.';
  return text;
}

std::string in_columns(const TextRows& rows) {
  // A longer cell pushes the rest of its row onto the next line, instead of widening every row.
  constexpr std::size_t widest = 28;
  constexpr std::size_t gap = 2;
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::size_t width = display_width(printable(row[i]));
      if (width <= widest) widths[i] = std::max(widths[i], width);
    }
  }
  std::string text;
  for (const auto& row : rows) {
    std::size_t indent = gap;
    text.append(indent, ' ');
    for (std::size_t i = 0; i + 1 < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      const std::size_t width = display_width(cell);
      indent += widths[i] + gap;
      text += cell + (width <= widths[i] ? std::string(widths[i] + gap - width, ' ')
                                         : '\n' + std::string(indent, ' '));
    }
    const std::string last = last_cell(printable(row.back()), indent);
    if (last.starts_with('\n')) text.erase(text.find_last_not_of(" \n") + 1);
    text += last;
    text.erase(text.find_last_not_of(" \n") + 1);
    text += '\n';
  }
  return text;
}

}  // namespace flowrun
