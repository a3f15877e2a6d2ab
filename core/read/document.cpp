#include "core/read/document.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <set>

#include "core/encoding.h"
#include "core/expand/defines.h"
#include "core/graph.h"
#include "core/limits.h"
#include "core/read/lookup.h"
#include "core/read/merge.h"
#include "core/read/table.h"
#include "core/read/toml.h"
#include "core/read/words.h"
#include "core/text.h"

namespace flowrun {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t graph_format = 1;

std::string similar_file(const fs::path& file, const fs::path& recipes) {
  if (!file.has_extension() && !recipes.empty()) {
    const std::vector<std::string> shipped = recipe_names(recipes);
    const std::string guess = closest(file.filename().string(), shipped);
    if (!guess.empty()) return suggestion(guess, shipped);
    if (!file.has_parent_path()) return "name a .toml file, or a recipe: " + listed(shipped);
  }
  std::error_code error;
  std::vector<std::string> names;
  for (fs::directory_iterator it(file.has_parent_path() ? file.parent_path() : ".", error), end;
       !error && it != end; it.increment(error)) {
    if (it->path().extension() == ".toml") names.push_back(it->path().filename());
  }
  std::ranges::sort(names);
  return suggestion(file.filename().replace_extension(".toml").string(), names);
}

std::shared_ptr<const SourceText> read_source(const fs::path& file, const Location& named_at,
                                              const fs::path& recipes, Report& report) {
  const auto refuse = [&](const std::string& reason, std::string fix) {
    report.fatal(named_at,
                 fmt::format("cannot read the graph file '{}': {}", file.string(), reason),
                 std::move(fix));
  };
  std::error_code error;
  const fs::file_status status = fs::status(file, error);
  if (error) refuse(error.message(), similar_file(file, recipes));
  if (!fs::is_regular_file(status)) {
    refuse(fs::is_directory(status) ? "it is a folder" : "it is not a regular file",
           "name a .toml file");
  }
  std::ifstream stream(file, std::ios::binary);
  if (!stream) refuse(std::generic_category().message(errno), "check its permissions");
  std::string bytes(limits::file_bytes + 1, '\0');
  stream.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  if (stream.bad()) refuse(std::generic_category().message(errno), "");
  bytes.resize(static_cast<std::size_t>(stream.gcount()));
  if (bytes.size() > limits::file_bytes) {
    refuse(fmt::format("it is larger than {} bytes", limits::file_bytes),
           "check that it is a graph");
  }
  try {
    bytes = decode_text(bytes);
  } catch (const NotText& cause) {
    refuse(cause.what(), "save the file as UTF-8");
  }
  return std::make_shared<SourceText>(SourceText{file.string(), std::move(bytes)});
}

void check_format(const Literal& file, Report& report) {
  const Literal* format = file.find("format");
  if (format == nullptr) {
    report.error({file.where.source, 1, 1}, "the file does not name its format",
                 "put format = 1 on its first line");
  } else if (format->is<std::int64_t>() && format->as<std::int64_t>() > graph_format) {
    report.fatal(format->where,
                 fmt::format("the file has format {}, but this flowrun reads only format {}",
                             format->str(), graph_format),
                 "update flowrun");
  } else if (!format->is<std::int64_t>() || format->as<std::int64_t>() != graph_format) {
    report.error(format->where, "format must be the integer 1, not " + format->brief(),
                 "write format = 1");
  }
}

class DocumentReader {
 public:
  DocumentReader(fs::path recipes, Report& report)
      : recipes_(std::move(recipes)), report_(report) {}

  Literal document = Literal::Table{};

  void read(const fs::path& file, const Location& named_at, bool included) {
    std::error_code error;
    const fs::path identity = fs::weakly_canonical(file, error);
    check_nesting(file, identity, named_at);
    if (included && !error && !included_.insert(identity).second) return;
    Literal layer = parse_toml(read_source(file, named_at, recipes_, report_), report_);
    report_.spend(layer.bytes(), named_at);
    check_format(layer, report_);
    open_.push_back(identity);
    if (!included) read_named(layer, "extends", file);
    const std::vector<std::string> flows = keys_of(document.find("flow"));
    const std::vector<std::string> params = keys_of(document.find("params"));
    read_named(layer, "include", file);
    open_.pop_back();
    if (included) check_library(layer);
    erase_key(layer, "extends");
    erase_key(layer, "include");
    take_plugins(layer);
    merge_layer(document, layer, report_);
    put_included_last("flow", flows, layer);
    put_included_last("params", params, layer);
    document.where = {layer.where.source};
  }

 private:
  void check_nesting(const fs::path& file, const fs::path& identity, const Location& named_at) {
    if (std::ranges::find(open_, identity) != open_.end()) {
      report_.fatal(named_at, fmt::format("'{}' extends or includes itself", file.string()),
                    "break the cycle here");
    }
    if (open_.size() >= limits::file_depth) {
      report_.fatal(named_at, fmt::format("files extend or include each other more than {} deep",
                                          limits::file_depth));
    }
    if (included_.size() >= limits::files) {
      report_.fatal(named_at, fmt::format("the graph includes more than {} files", limits::files));
    }
  }

  void read_named(const Literal& layer, const std::string& key, const fs::path& file) {
    const Literal* names = layer.find(key);
    if (names == nullptr) return;
    const bool included = key == "include";
    for (const Literal& name : included ? one_or_many(*names) : Literal::List(1, *names)) {
      if (!name.is<std::string>()) {
        report_.fatal(name.where, fmt::format("{} must name a file, not {}", key, name.brief()),
                      fmt::format("write {} = \"other.toml\"", key));
      }
      const auto find = included ? find_include : find_graph;
      read(find(name.as<std::string>(), folder_of_graph(file), recipes_), name.where, included);
    }
  }

  /// Unlike other lists, plugins add up: a parent's nodes still need the parent's plugins.
  void take_plugins(Literal& layer) {
    const Literal::Entry* named = find_entry(&layer, "plugins");
    if (named == nullptr) return;
    Literal& all = slot(document, "plugins", named->key_where);
    if (!all.is<Literal::List>()) all = located(Literal::List{}, named->value.where);
    for (const Literal& name : one_or_many(named->value)) all.as<Literal::List>().push_back(name);
    erase_key(layer, "plugins");
  }

  /// An included file adds subgraphs, flows, params, presets, defines and state, and changes none
  /// that are there.
  void check_library(const Literal& layer) {
    for (const Literal::Entry& entry : entries_of(&layer)) {
      const bool allowed = holds({"format", "include", "plugins", "subgraph", "flow", "params",
                                  "preset", "define", "state"},
                                 entry.key);
      if (allowed || find_entry(layer.find("subgraph"), entry.key) != nullptr ||
          find_entry(layer.find("flow"), entry.key) != nullptr)
        continue;
      report_.fatal(
          entry.key_where,
          "an included file holds only subgraphs, flows, params, presets, defines and state, not " +
              in_quotes(entry.key),
          "to build on a whole graph, use extends");
    }
    for (const auto& [table, kind] : {std::pair("subgraph", "subgraph"),
                                      {"flow", "flow"},
                                      {"params", "param"},
                                      {"define", "define"},
                                      {"state", "state value"}}) {
      for (const Literal::Entry& entry : entries_of(layer.find(table))) {
        const Literal::Table& declared = entries_of(document.find(table));
        const auto earlier = std::ranges::find_if(declared, [&](const Literal::Entry& one) {
          return name_of_define(one.key) == name_of_define(entry.key);
        });
        if (earlier == declared.end()) continue;
        report_.fatal(entry.key_where,
                      fmt::format("the {} {} is already declared at {}", kind, in_quotes(entry.key),
                                  earlier->key_where.str()),
                      "rename one of them");
      }
    }
  }

  /// Help and drawings begin with what a file declares itself.
  void put_included_last(const std::string& table, const std::vector<std::string>& before,
                         const Literal& layer) {
    if (entries_of(document.find(table)).empty()) return;
    auto& entries = slot(document, table).as<Literal::Table>();
    Literal::Table own;
    Literal::Table included;
    for (Literal::Entry& entry : entries) {
      const bool is_own =
          holds(before, entry.key) || find_entry(layer.find(table), entry.key) != nullptr;
      (is_own ? own : included).push_back(std::move(entry));
    }
    std::ranges::move(included, std::back_inserter(own));
    entries = std::move(own);
  }

  fs::path recipes_;
  Report& report_;
  std::vector<fs::path> open_;
  std::set<fs::path> included_;
};

/// Fills in what the graph leaves unsaid about a param that every graph has.
void add_common_param(Literal& document, const std::string& name, const Literal::Table& keys) {
  const Location where = document.where;
  Literal& param = slot(slot(document, "params", where), name, where);
  for (const Literal::Entry& entry : keys) {
    if (param.find(entry.key) == nullptr)
      slot(param, entry.key, where) = located(entry.value, where);
  }
}

void report_stray(const Literal::Entry& stray, const std::vector<std::string>& known,
                  Report& report) {
  const std::string guess = closest(stray.key, known);
  std::string fix = "move it below a [table] header, such as [params]";
  if (stray.value.is<Literal::Table>())
    fix = fmt::format("declare it with [flow.{0}] or [subgraph.{0}]", stray.key);
  if (!guess.empty()) fix = suggestion(stray.key, known);
  report.error(stray.key_where,
               in_quotes(stray.key) + " is no flow, subgraph or key of a graph file", fix);
  report.excused.insert({stray.key, guess});
  for (const std::string& name : keys_of(&stray.value)) report.excused.insert(name);
}

}  // namespace

Literal read_document(const fs::path& file, const fs::path& recipes, Report& report) {
  DocumentReader reader(recipes, report);
  reader.read(file, {}, false);
  Literal document = std::move(reader.document);
  const Literal* params = document.find("params");
  if (params != nullptr && !params->is<Literal::None>()) expect_table(*params, "params", report);
  add_common_param(
      document, "seed",
      {{"type", "integer"}, {"default", 0}, {"min", 0}, {"help", "Seed of every random draw."}});
  add_common_param(
      document, "init",
      {{"type", "path"}, {"optional", true}, {"help", "Weights that a new run starts from."}});
  // A graph may have a param of this name that means something else.
  if (find_entry(document.find("params"), "precision") == nullptr) {
    add_common_param(document, "precision",
                     {{"default", precision_names.front()},
                      {"choices", Literal::List(precision_names.begin(), precision_names.end())},
                      {"help", "What models compute in."}});
  }
  return document;
}

void check_sections(const Literal& document, Report& report) {
  std::vector<std::string> reserved = top_level_keys;
  reserved.insert(reserved.end(), run_words.begin(), run_words.end());
  std::vector<std::string> known = top_level_keys;
  for (const std::string kind : {"flow", "subgraph"}) {
    for (const Literal::Entry& entry : entries_of(document.find(kind))) {
      if (check_name(entry.key, entry.key_where, "a " + kind, reserved, report) &&
          holds(known, entry.key)) {
        report.fatal(entry.key_where, in_quotes(entry.key) + " names both a flow and a subgraph",
                     "rename one of them");
      }
      known.push_back(entry.key);
    }
  }
  for (const Literal::Entry& entry : entries_of(&document)) {
    if (!holds(known, entry.key)) {
      report_stray(entry, known, report);
    } else if (!holds({"format", "plugins"}, entry.key) && !entry.value.is<Literal::None>()) {
      expect_table(entry.value, in_quotes(entry.key), report);
    }
  }
}

}  // namespace flowrun
