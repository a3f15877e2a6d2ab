#include "core/describe/graph_help.h"

#include <fmt/format.h>

#include <fstream>
#include <sstream>

#include "core/describe/phrases.h"
#include "core/encoding.h"
#include "core/limits.h"
#include "core/report.h"
#include "core/text.h"

namespace flowrun {
namespace {

std::string opening_comment(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string bytes(limits::file_bytes, '\0');
  stream.read(bytes.data(), std::ssize(bytes));
  bytes.resize(static_cast<std::size_t>(stream.gcount()));
  std::istringstream lines(decode_text(bytes));
  std::string comment;
  for (std::string line; std::getline(lines, line) && line.starts_with('#');) {
    if (line.starts_with("#:")) continue;  // Tells an editor the schema.
    if (line.ends_with('\r')) line.pop_back();
    comment += printable(line.substr(line.starts_with("# ") ? 2 : 1)) + "\n";
  }
  return comment.empty() ? "" : comment + "\n";
}

std::vector<std::string> param_row(const GraphParam& param) {
  std::string value = param.value.brief();
  if (param.value.is<Literal::None>()) value = param.optional ? "(optional)" : "(no default)";
  std::string help = as_sentence(param.help);
  if (!param.choices.empty()) help += " One of " + Literal(param.choices).str() + ".";
  return {param.name, value, help};
}

std::string help_section(const std::string& heading, const TextRows& rows) {
  return rows.empty() ? "" : heading + "\n" + in_columns(rows) + "\n";
}

}  // namespace

std::string graph_help(const Graph& graph, const std::filesystem::path& file) {
  TextRows params;
  for (const GraphParam& param : graph.params) params.push_back(param_row(param));
  TextRows presets;
  for (const GraphPreset& preset : graph.preset_details) {
    presets.push_back({preset.name, as_sentence(preset.help.empty() ? "Sets " + listed(preset.keys)
                                                                    : preset.help)});
  }
  TextRows flows;
  for (const GraphFlow& flow : graph.flows) flows.push_back({flow.name, as_sentence(flow.help)});
  const std::string in_force =
      graph.preset.empty() ? "" : fmt::format(", under the preset {}", in_quotes(graph.preset));
  return opening_comment(file) + help_section("Params (NAME=VALUE)" + in_force + ":", params) +
         help_section("Presets (--preset NAME):", presets) +
         help_section("Flows (--flow NAME):", flows);
}

}  // namespace flowrun
