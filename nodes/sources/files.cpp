#include "nodes/sources/files.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/encoding.h"
#include "core/read/table.h"
#include "core/report.h"
#include "core/text.h"
#include "nodes/corpus/distinct.h"
#include "nodes/io/names.h"
#include "runtime/node.h"
#include "runtime/pipes.h"

namespace flowrun {
namespace {

std::optional<CollectionRequest::Part> read_data_part(const Literal& value) {
  if (value.is<std::string>()) return CollectionRequest::Part{value.as<std::string>()};
  CollectionRequest::Part part;
  for (const auto& [key, given, where] : entries_of(&value)) {
    const std::string text = given.is<std::string>() ? given.as<std::string>() : "";
    if (key == "path") {
      part.path = text;
    } else if (key == "root" && !text.empty()) {
      part.root = text;
    } else if (key == "encoding" && !text.empty()) {
      part.encoding = text;
    } else if (key == "weight" && given.is_number() && given.number() > 0 &&
               std::isnormal(static_cast<float>(given.number()))) {
      part.weight = given.number();
    } else {
      return std::nullopt;
    }
  }
  return part;
}

/// Each with the node's `encoding` and `root`, unless it has its own.
std::vector<CollectionRequest::Part> parts_of_node(const Options& options) {
  std::vector<CollectionRequest::Part> parts = read_data_parts(options.literal("path"));
  for (CollectionRequest::Part& part : parts) {
    if (part.encoding.empty() && options.has("encoding")) part.encoding = options.text("encoding");
    if (part.root.empty() && options.has("root")) part.root = options.text("root");
  }
  return parts;
}

/// Nothing if the option is malformed.
std::optional<std::vector<std::string>> read_extensions(const Literal& option) {
  std::vector<std::string> extensions;
  if (option.is<std::string>() && option.as<std::string>() == "audio") return audio_extensions();
  if (option.is<std::string>() && option.as<std::string>() == "images") return image_extensions();
  if (option.is<std::string>() && option.as<std::string>() == "all") return extensions;
  if (!option.is<Literal::List>() || option.as<Literal::List>().empty()) return std::nullopt;
  for (const Literal& value : option.as<Literal::List>()) {
    if (!value.is<std::string>()) return std::nullopt;
    std::string extension = lower_case(value.as<std::string>());
    extension.erase(0, extension.find_first_not_of("*."));
    if (extension.empty()) return std::nullopt;
    extensions.push_back(std::move(extension));
  }
  return extensions;
}

bool is_own_output(std::string_view name) {
  return name == "path" || name == "name" || name == "unique_name";
}

void check_name_pattern(const std::string& text, const ReportError& report_error) {
  try {
    const NamePattern pattern(text);
    for (const std::string& field : pattern.fields()) {
      if (!is_own_output(field)) continue;
      report_error("pattern",
                   fmt::format("the field '{}' clashes with the output of that name", field),
                   "rename the field");
    }
  } catch (const InputError& error) {
    report_error("pattern", error.what(),
                 R"(write it as in "{digit}_{speaker}_*.wav" or "{label}/*")");
  }
}

void check_field_rules(const std::string& option, const Literal& rules,
                       const ReportError& report_error) {
  const std::string fix =
      fmt::format(R"(write it as in {} = {{ speaker = ["ann", "bo"] }})", option);
  if (!rules.is<Literal::Table>()) {
    report_error(option, fmt::format("{} must be a table of fields, not {}", option, rules.brief()),
                 fix);
  }
  for (const Literal::Entry& rule : entries_of(&rules)) {
    if (is_own_output(rule.key)) {
      report_error(option + "." + rule.key, fmt::format("'{}' is no field", rule.key),
                   "take fields from the name with `pattern`, or give a glob as the path");
    } else if (field_texts(rule.value).empty()) {
      report_error(
          option + "." + rule.key,
          fmt::format("{} gives no values for {}", rule.value.brief(), in_quotes(rule.key)), fix);
    }
  }
}

void check_field_sources(const Options& options, const ReportError& report_error) {
  const auto check = [&](const char* option, const char* example, const auto& is_sound) {
    const Literal* table = options.values.find(option);
    if (table == nullptr ||
        (table->is<Literal::Table>() &&
         std::ranges::all_of(entries_of(table), is_sound, &Literal::Entry::value)))
      return;
    report_error(option, fmt::format("{} cannot be {}", option, table->brief()),
                 fmt::format("write it as in {} = {}", option, example));
  };
  check("aliases", R"({ prompt = ["caption", "text"] })", [](const Literal& names) {
    return field_texts(names).size() == one_or_many(names).size();
  });
  check("from_name", R"({ prompt = "always" }, or "if_no_file_has_it", or "never")",
        [](const Literal& when) {
          return when.is<std::string>() &&
                 holds({"always", "if_no_file_has_it", "never"}, when.as<std::string>());
        });
}

void check_files_options(const Options& options, const std::vector<std::string>& /*wires*/,
                         const ReportError& report_error) {
  const std::vector<CollectionRequest::Part> parts = parts_of_node(options);
  for (const CollectionRequest::Part& part : parts) {
    if (part.encoding.empty() || is_known_encoding(part.encoding)) continue;
    report_error(options.has("encoding") ? "encoding" : "path",
                 "there is no encoding " + in_quotes(part.encoding),
                 "give a name that `iconv -l` lists, such as latin1, cp1251, cp932 or utf-16le");
  }
  if (parts.empty()) {
    report_error(
        "path", fmt::format("{} does not name data", options.literal("path").str()),
        R"(give a path, or a list such as ["speech", { path = "music", weight = 2 }] with )"
        "weights above 0");
  }
  if (!read_extensions(options.literal("extensions"))) {
    report_error("extensions",
                 fmt::format("{} is no set of extensions", options.literal("extensions").str()),
                 R"(give "audio", "images", "all", or a list such as ["wav", "flac"])");
  }
  if (options.has("pattern")) check_name_pattern(options.text("pattern"), report_error);
  check_field_sources(options, report_error);
  for (const char* option : {"keep", "drop"}) {
    if (options.has(option)) check_field_rules(option, options.literal(option), report_error);
  }
}

/// Those that say which files there are, and what is known of each.
std::vector<OptionSpec> listing_options() {
  return {
      {.name = "path",
       .kind = OptionKind::paths,
       .help = "A folder, file, glob, manifest, tar shard or builtin:audio; or a list of "
               "these, each optionally as { path, weight, encoding, root }",
       .harmless = true},
      {.name = "encoding",
       .kind = OptionKind::text,
       .help = "Manifests and sidecars without a byte-order mark are read in this encoding, "
               "or else in UTF-8",
       .optional = true,
       .harmless = true},
      {.name = "root",
       .kind = OptionKind::path,
       .help = "The folder at which a manifest's relative paths start",
       .optional = true,
       .harmless = true},
      {.name = "segments",
       .kind = OptionKind::flag,
       .help = "A manifest's row that gives a part of a recording stands for that part",
       .default_value = true,
       .harmless = true},
      {.name = "item_seconds",
       .kind = OptionKind::number,
       .help = "A recording comes once an epoch for each stretch of this length; with 0, "
               "every file comes once",
       .default_value = 0,
       .range = between(0, 86'400)},
      {.name = "shuffle",
       .kind = OptionKind::flag,
       .help = "A new order each epoch; otherwise by name, and without weights",
       .default_value = true},
      {.name = "pattern",
       .kind = OptionKind::text,
       .help = R"(Takes fields from each name, as in "{digit}_{speaker}_*.wav" or "{label}/*")",
       .optional = true},
      {.name = "aliases",
       .help = R"(Other columns or keys that may hold a field: { prompt = ["caption"] })",
       .optional = true},
      {.name = "from_name",
       .help =
           R"(Fields made of the words in the file's name: { prompt = "always" }, "if_no_file_has_it" or "never")",
       .optional = true},
      {.name = "paths",
       .kind = OptionKind::texts,
       .help = "Fields that name further files, whose paths start where the file's own does",
       .optional = true},
      {.name = "keep",
       .help = "Takes only files whose fields all have one of these values: { index = [0, 1] }",
       .optional = true},
      {.name = "drop",
       .help = "Leaves out files in which some field has one of these values",
       .optional = true}};
}

std::vector<OptionSpec> files_options() {
  const std::vector<OptionSpec> selecting = {
      {.name = "split",
       .kind = OptionKind::text,
       .help = "All files, or one side of a split that no seed changes",
       .default_value = "all",
       .choices = {"all", "train", "valid"}},
      {.name = "valid_share",
       .kind = OptionKind::number,
       .help = "The share of recordings that the split holds out, up to 500",
       .default_value = 0.05,
       .range = {.min = 0, .max = 1, .above_min = true}},
      {.name = "split_by",
       .kind = OptionKind::text,
       .help = "A recording's side is the same in any format, folder and chunk; a name's is not",
       .default_value = "recording",
       .choices = {"recording", "name"}},
      {"keep_apart", OptionKind::flag,
       "Training leaves out what is held out or evaluated, under whatever name", true},
      {.name = "limit",
       .kind = OptionKind::integer,
       .help = "Takes only the first so many files, by name",
       .range = at_least(1),
       .optional = true},
      {"spread", OptionKind::flag, "Makes `limit` take evenly spaced files instead", false},
      {"distinct", OptionKind::flag, "Takes only the first row of a manifest for each file", false},
      {.name = "each",
       .kind = OptionKind::numbers,
       .help = "Yields every file once for each of these, which is then the output `each`",
       .optional = true},
      {.name = "extensions",
       .help = R"(What to take from a folder: "audio", "images", "all", or a list of extensions)",
       .default_value = "audio",
       .harmless = true},
      {.name = "max_bad_share",
       .kind = OptionKind::number,
       .help = "The share of unusable files past which the run stops",
       .default_value = 0.25,
       .range = between(0, 1),
       .harmless = true}};
  std::vector<OptionSpec> options = listing_options();
  options.insert(options.end(), selecting.begin(), selecting.end());
  return options;
}

FieldSources read_field_sources(const Options& options) {
  FieldSources sources;
  for (const Literal::Entry& field : entries_of(options.values.find("aliases")))
    sources.aliases[field.key] = field_texts(field.value);
  for (const Literal::Entry& field : entries_of(options.values.find("from_name"))) {
    const auto& when = field.value.as<std::string>();
    if (when != "never") sources.from_name[field.key] = when == "always";
  }
  return sources;
}

}  // namespace

NodeSpec files_spec() {
  return {
      .type = "files",
      .help =
          "Lists the data and yields one file for each item. Also yields `unique_name`, and "
          "any field of `pattern`, column of the manifest or key of the file's JSON sidecar that "
          "the flow reads.",
      .outputs = per_item({{.name = "path", .help = "The file"},
                           {.name = "name", .help = "The file's path within the collection"}}),
      .outputs_from = Outputs::on_demand,
      .options = files_options(),
      .role = Role::source,
      .check = check_files_options,
      .reads_files = true};
}

NodeSpec file_source_spec() {
  NodeSpec spec = files_spec();
  std::erase_if(spec.options, [](const OptionSpec& option) {
    return !holds({"path", "encoding", "root", "segments", "limit", "extensions", "max_bad_share"},
                  option.name);
  });
  return {.options = spec.options, .role = spec.role, .check = spec.check};
}

bool lists_files(const GraphNode& node) {
  return node.spec->role == Role::source && node.options.has("path") &&
         node.options.has("extensions") && !reads_pipe(node);
}

bool reads_pipe(const GraphNode& node) {
  const Literal* const path = node.options.values.find("path");
  return node.spec->role == Role::source && path != nullptr && path->is<std::string>() &&
         path->as<std::string>() == pipe_name;
}

std::vector<CollectionRequest::Part> read_data_parts(const Literal& option) {
  std::vector<CollectionRequest::Part> parts;
  for (const Literal& value :
       option.is<Literal::List>() ? option.as<Literal::List>() : Literal::List{option}) {
    const auto part = read_data_part(value);
    if (!part || part->path.empty()) return {};
    parts.push_back(*part);
  }
  return parts;
}

CollectionRequest files_request(const GraphNode& node) {
  if (reads_pipe(node))
    throw InputError("it cannot read a pipe, since it lists files; name a file or a folder");
  const Options& options = node.options;
  CollectionRequest request{
      .parts = parts_of_node(options),
      .extensions = read_extensions(options.literal("extensions")).value_or(audio_extensions()),
      .unique_names = !options.has("split")};
  if (options.has("limit")) request.limit = options.integer("limit");
  request.segments = options.flag("segments");
  if (!options.has("split")) return request;
  if (options.has("item_seconds")) request.item_seconds = options.number("item_seconds");
  if (options.has("distinct") && options.flag("distinct")) request.admit = first_of_each_path;
  request.spread = options.flag("spread");
  request.split_rule = {options.number("valid_share"), options.text("split_by") == "name"};
  request.keeps_apart = options.flag("keep_apart");
  if (options.text("split") == "train") request.split = CollectionRequest::Split::train;
  if (options.text("split") == "valid") request.split = CollectionRequest::Split::valid;
  for (const std::string& output : node.outputs) {
    if (output == "unique_name") {
      request.unique_names = true;
    } else if (index_of(node.spec->outputs, output) < 0 &&
               (output != "each" || !options.has("each"))) {
      request.fields.push_back(output);
    }
  }
  // A flow that reads the offset goes there by itself.
  if (holds(request.fields, "offset")) request.segments = false;
  if (options.has("paths")) request.path_fields = options.texts("paths");
  if (options.has("pattern")) request.pattern.emplace(options.text("pattern"));
  for (const std::string_view option : {"keep", "drop"}) {
    for (const Literal::Entry& rule : entries_of(options.values.find(option))) {
      request.rules.push_back({rule.key, field_texts(rule.value), option == "keep"});
      if (!holds(request.fields, rule.key)) request.fields.push_back(rule.key);
    }
  }
  request.field_sources = read_field_sources(options);
  return request;
}

}  // namespace flowrun
