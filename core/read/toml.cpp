#include "core/read/toml.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "core/limits.h"
#include "core/read/table.h"
#include "core/text.h"

namespace flowrun {
namespace {

[[noreturn]] void refuse_depth(const Location& where, Report& report) {
  report.fatal(where,
               fmt::format("keys, tables and lists nest more than {} deep", limits::key_depth),
               "use fewer dots and brackets");
}

/// The offset of the last byte of the TOML string that opens at `start`.
std::size_t end_of_string(std::string_view text, std::size_t start) {
  const char quote = text[start];
  const std::string triple(3, quote);
  const bool multiline = text.substr(start).starts_with(triple);
  for (std::size_t i = start + (multiline ? 3 : 1); i < text.size(); ++i) {
    if (quote == '"' && text[i] == '\\') {
      ++i;
    } else if (!multiline && (text[i] == quote || text[i] == '\n')) {
      return i;
    } else if (multiline && text.substr(i).starts_with(triple)) {
      return std::min(text.find_first_not_of(quote, i), text.size()) - 1;
    }
  }
  return text.size();
}

/// The offset at which a dotted key or brackets pass the depth limit. toml++ recurses over the
/// parts of a key without any bound, so this must be known before it parses.
std::optional<std::size_t> too_deep_at(std::string_view text) {
  std::size_t dots = 0;
  std::size_t brackets = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"' || c == '\'') i = end_of_string(text, i);
    if (c == '#') i = std::min(text.find('\n', i), text.size()) - 1;
    if (c == '.') ++dots;
    if (c == '\n' || c == '=' || c == ',') dots = 0;
    if (c == '[' || c == '{') ++brackets;
    if ((c == ']' || c == '}') && brackets > 0) --brackets;
    if (std::max(dots, brackets) > limits::key_depth) return i;
  }
  return std::nullopt;
}

Location location_at(const std::shared_ptr<const SourceText>& source, std::size_t offset) {
  const std::string_view before = std::string_view(source->text).substr(0, offset);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  return {source, static_cast<int>(std::ranges::count(before, '\n')) + 1,
          static_cast<int>(count_characters(line)) + 1};
}

/// Turns toml++'s tree into Literals.
struct TomlConverter {
  Location origin;  ///< With a line, it is the place of everything.
  Report& report;

  [[nodiscard]] Location place(const toml::source_region& region) const {
    if (origin.line > 0) return origin;
    return {origin.source, static_cast<int>(region.begin.line),
            static_cast<int>(region.begin.column)};
  }

  [[nodiscard]] Literal::Table entries(const toml::table& table, std::size_t depth) const {
    if (table.size() > limits::table_keys) {
      report.fatal(place(table.source()),
                   fmt::format("a table has more than {} keys", limits::table_keys));
    }
    // toml++ sorts keys by name, but their order in the file is the order of the nodes.
    std::vector<std::pair<const toml::key*, const toml::node*>> ordered;
    for (const auto& [key, node] : table) ordered.emplace_back(&key, &node);
    std::ranges::sort(ordered, [](const auto& a, const auto& b) {
      return a.first->source().begin < b.first->source().begin;
    });
    Literal::Table result;
    for (const auto& [key, node] : ordered) {
      result.push_back({std::string(key->str()), convert(*node, depth + 1), place(key->source())});
    }
    return result;
  }

  [[nodiscard]] Literal value_of(const toml::node& node, std::size_t depth) const {
    if (const auto* table = node.as_table()) return entries(*table, depth);
    if (const auto* array = node.as_array()) {
      Literal::List list;
      for (const toml::node& element : *array) list.push_back(convert(element, depth + 1));
      return list;
    }
    if (const auto* flag = node.as_boolean()) return flag->get();
    if (const auto* integer = node.as_integer()) return integer->get();
    if (const auto* number = node.as_floating_point()) return number->get();
    if (const auto* text = node.as_string()) return with_bytes_unescaped(text->get());
    std::ostringstream date;
    date << toml::toml_formatter(node);
    return date.str();
  }

  [[nodiscard]] Literal convert(const toml::node& node, std::size_t depth) const {
    if (depth > limits::key_depth) refuse_depth(place(node.source()), report);
    return located(value_of(node, depth), place(node.source()));
  }
};

std::string syntax_advice(std::string_view description, const Location& where) {
  const std::string& text = where.source->text;
  if (text.find('\r') != std::string::npos && text.find('\n') == std::string::npos)
    return "save the file with LF or CRLF line endings";
  if (where.line_text().find("\u00a0") != std::string_view::npos)
    return "replace the no-break space in this line with a plain one";
  const auto says = [&](std::string_view words) {
    return description.find(words) != std::string_view::npos;
  };
  if (says("redefine")) return "write each key and each [table] once";
  if (says("escape")) return "put text with backslashes in 'single quotes'";
  if (says("inline table")) return "keep { ... } on one line, with commas only between its keys";
  return "write key = value, with text and expressions in straight \"quotes\"";
}

void write_table(const Literal& table, const std::string& header, int levels, std::string& out) {
  const auto is_section = [&](const Literal::Entry& entry) {
    return levels > 0 && entry.value.is<Literal::Table>();
  };
  const Literal::Table& entries = entries_of(&table);
  if (!header.empty() && (entries.empty() || !std::ranges::all_of(entries, is_section))) {
    out += fmt::format("\n[{}]\n", header);
  }
  for (const Literal::Entry& entry : entries) {
    if (is_section(entry) || entry.value.is<Literal::None>()) continue;
    out += fmt::format("{} = {}\n", toml_key(entry.key), entry.value.str());
  }
  for (const Literal::Entry& entry : entries) {
    if (!is_section(entry)) continue;
    const bool one_line_each = header.empty() && entry.key == "params";
    write_table(entry.value, (header.empty() ? "" : header + ".") + toml_key(entry.key),
                one_line_each ? 0 : levels - 1, out);
  }
}

}  // namespace

Literal parse_toml(const std::shared_ptr<const SourceText>& source, Report& report) {
  if (const auto offset = too_deep_at(source->text))
    refuse_depth(location_at(source, *offset), report);
  const TomlConverter converter{{source}, report};
  try {
    return converter.convert(toml::parse(source->text), 0);
  } catch (const toml::parse_error& error) {
    const Location where = converter.place(error.source());
    report.fatal(where, fmt::format("this is not valid TOML ({})", error.description()),
                 syntax_advice(error.description(), where));
  }
}

std::optional<Literal> parse_toml_value(const std::string& text, const Location& where,
                                        Report& report) {
  if (too_deep_at(text)) return std::nullopt;
  try {
    // Inside a list, so that a comment or a second line cannot pass as the end of the value.
    const toml::table table = toml::parse("v = [" + text + ",0]");
    const toml::array* list = table["v"].as_array();
    if (table.size() != 1 || list == nullptr || list->size() != 2) return std::nullopt;
    return TomlConverter{where, report}.convert((*list)[0], 0);
  } catch (const toml::parse_error&) {
    return std::nullopt;
  }
}

std::string write_toml(const Literal& document) {
  std::string out;
  write_table(document, "", 2, out);
  return out;
}

}  // namespace flowrun
