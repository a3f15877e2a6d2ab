#include "core/describe/types.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/describe/phrases.h"
#include "core/report.h"
#include "core/text.h"

namespace flowrun {
namespace {

const std::vector<std::pair<std::string, std::string>> type_kinds = {
    {"node", "Nodes"}, {"model", "Models"}, {"optimizer", "Optimizers"}, {"layer", "Layers"}};

/// Help may hold `code`; outside it, nothing is markup.
std::string as_markdown(const std::string& text) {
  std::string markdown;
  bool in_code = false;
  for (const char c : text) {
    in_code = in_code != (c == '`');
    if (c == '|' || (!in_code && (c == '<' || c == '*' || c == '\\'))) markdown += '\\';
    markdown += c;
  }
  return markdown;
}

std::string markdown_table(const DescribedTable& table) {
  std::string text = fmt::format("\n| {} |\n|", fmt::join(table.headings, " | "));
  for (std::size_t i = 0; i < table.headings.size(); ++i) text += "---|";
  for (std::vector<std::string> row : table.rows) {
    row.front() = "`" + row.front() + "`";
    std::ranges::transform(row, row.begin(), as_markdown);
    text += fmt::format("\n| {} |", fmt::join(row, " | "));
  }
  return text + "\n";
}

std::string summary_of(const DescribedType& type) {
  std::string text = type.help;
  for (const std::string& note : type.notes) text += " " + note;
  return text;
}

}  // namespace

std::string list_types(const Catalog& catalog) {
  const std::vector<DescribedType> types = describe_types(catalog);
  std::string text;
  for (const auto& [kind, heading] : type_kinds) {
    TextRows rows;
    for (const DescribedType& type : types) {
      if (type.kind == kind) rows.push_back({type.name, type.help});
    }
    text += heading + ":\n" + in_columns(rows) + "\n";
  }
  return text;
}

std::string describe_type(const Catalog& catalog, const std::string& name,
                          std::vector<std::string> other_names) {
  const std::vector<DescribedType> types = describe_types(catalog);
  std::string text;
  for (const DescribedType& type : types) {
    if (type.name != name) continue;
    text += fmt::format("{}{} ({})\n{}", text.empty() ? "" : "\n", printable(name), type.kind,
                        in_columns({{summary_of(type)}}));
    for (const DescribedTable& table : type.tables) {
      TextRows rows = table.rows;
      rows.insert(rows.begin(), table.headings);
      text += "\n" + in_columns(rows);
    }
  }
  if (text.empty()) {
    std::vector<std::string> known = names_of(types);
    known.insert(known.begin(), other_names.begin(), other_names.end());
    std::string advice = type_suggestion(name, known);
    if (!other_names.empty() && closest(name, known).empty())
      advice += ", and the graph's models are " + listed(other_names);
    throw InputError(fmt::format("there is no {}type {}; {}",
                                 other_names.empty() ? "" : "model or ", in_quotes(name), advice));
  }
  return text;
}

std::string reference_page(const Catalog& catalog) {
  const std::vector<DescribedType> types = describe_types(catalog);
  std::string contents =
      "# Reference\n\n"
      "Every built-in type. `flowrun --describe TYPE` prints the same, and `make reference` writes "
      "this page\nfrom the types' declarations. [The graph language](language.md#nodes) has the "
      "keys that all nodes share.\n";
  std::string body;
  for (const auto& [kind, heading] : type_kinds) {
    // The plain anchor "layers" belongs to the model of that name.
    body += fmt::format("\n## {}\n", kind == "layer" ? "Types of layers" : heading);
    std::vector<std::string> links;
    for (const DescribedType& type : types) {
      if (type.kind != kind) continue;
      links.push_back(fmt::format("[`{0}`](#{0})", type.name));
      body += fmt::format("\n### {}\n\n{}\n", type.name, as_markdown(summary_of(type)));
      for (const DescribedTable& table : type.tables) body += markdown_table(table);
    }
    contents += fmt::format("\n{}: {}\n", heading, fmt::join(links, ", "));
  }
  return contents + body;
}

}  // namespace flowrun
