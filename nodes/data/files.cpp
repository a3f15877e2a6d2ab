#include "nodes/data/files.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/read/table.h"
#include "core/report.h"
#include "core/text.h"
#include "nodes/data/distinct.h"
#include "nodes/data/names.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

std::optional<CollectionRequest::Part> read_data_part(const Literal& value) {
  if (value.is<std::string>()) return CollectionRequest::Part{value.as<std::string>()};
  const Literal* const path = value.find("path");
  const Literal* const weight = value.find("weight");
  if (path == nullptr || !path->is<std::string>() ||
      value.as<Literal::Table>().size() != (weight == nullptr ? 1U : 2U)) {
    return std::nullopt;
  }
  if (weight == nullptr) return CollectionRequest::Part{path->as<std::string>()};
  if (!weight->is_number() || !std::isnormal(static_cast<float>(weight->number())) ||
      weight->number() < 0) {
    return std::nullopt;
  }
  return CollectionRequest::Part{path->as<std::string>(), weight->number()};
}

/// Empty if the option is malformed.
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

void check_name_pattern(const std::string& text, const Complain& complain) {
  try {
    const NamePattern pattern(text);
    for (const std::string& field : pattern.fields()) {
      if (!is_own_output(field)) continue;
      complain("pattern", fmt::format("the field '{}' clashes with the output of that name", field),
               "rename the field");
    }
  } catch (const InputError& error) {
    complain("pattern", error.what(), R"(write it as in "{digit}_{speaker}_*.wav" or "{label}/*")");
  }
}

void check_field_rules(const std::string& option, const Literal& rules, const Complain& complain) {
  const std::string fix =
      fmt::format(R"(write it as in {} = {{ speaker = ["ann", "bo"] }})", option);
  if (!rules.is<Literal::Table>()) {
    complain(option, fmt::format("{} must be a table of fields, not {}", option, rules.brief()),
             fix);
  }
  for (const Literal::Entry& rule : entries_of(&rules)) {
    if (is_own_output(rule.key)) {
      complain(option + "." + rule.key, fmt::format("'{}' is no field", rule.key),
               "take fields from the name with `pattern`, or give a glob as the path");
    } else if (field_texts(rule.value).empty()) {
      complain(option + "." + rule.key,
               fmt::format("{} gives no values for {}", rule.value.brief(), in_quotes(rule.key)),
               fix);
    }
  }
}

void check_field_sources(const Options& options, const Complain& complain) {
  const auto check = [&](const char* option, const char* example, const auto& is_sound) {
    const Literal* table = options.values.find(option);
    if (table == nullptr ||
        (table->is<Literal::Table>() &&
         std::ranges::all_of(entries_of(table), is_sound, &Literal::Entry::value)))
      return;
    complain(option, fmt::format("{} cannot be {}", option, table->brief()),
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
                         const Complain& complain) {
  const std::vector<CollectionRequest::Part> parts = read_data_parts(options.literal("path"));
  if (parts.empty()) {
    complain("path", fmt::format("{} does not name data", options.literal("path").str()),
             R"(give a path, or a list such as ["speech", { path = "music", weight = 2 }] with )"
             "weights above 0");
  }
  if (!read_extensions(options.literal("extensions"))) {
    complain("extensions",
             fmt::format("{} is no set of extensions", options.literal("extensions").str()),
             R"(give "audio", "images", "all", or a list such as ["wav", "flac"])");
  }
  if (options.has("pattern")) check_name_pattern(options.text("pattern"), complain);
  check_field_sources(options, complain);
  for (const char* option : {"keep", "drop"}) {
    if (options.has(option)) check_field_rules(option, options.literal(option), complain);
  }
}

}  // namespace

NodeSpec files_spec() {
  return {
      .type = "files",
      .help =
          "Lists the data and yields one file for each item. Also yields `unique_name`, and "
          "any field of `pattern`, column of the manifest or key of the file's JSON sidecar that "
          "the flow reads.",
      .outputs = {{.name = "path", .help = "The file"},
                  {.name = "name", .help = "Its path within the collection"}},
      .outputs_from = Outputs::on_demand,
      .options =
          {{.name = "path",
            .help = "A folder, file, glob, manifest, tar shard or builtin:audio; or a list of "
                    "these, each "
                    "optionally as { path, weight }",
            .harmless = true},
           {.name = "shuffle",
            .kind = OptionKind::flag,
            .help = "A new order each epoch; otherwise by name, and without weights",
            .fallback = true},
           {.name = "pattern",
            .kind = OptionKind::text,
            .help =
                R"(Takes fields from each name, as in "{digit}_{speaker}_*.wav" or "{label}/*")",
            .optional = true},
           {.name = "aliases",
            .help = R"(Other columns or keys that may hold a field: { prompt = ["caption"] })",
            .optional = true},
           {.name = "from_name",
            .help =
                R"(Fields made of the words in the file's name: { prompt = "always" }, "if_no_file_has_it" or "never")",
            .optional = true},
           {.name = "keep",
            .help =
                "Takes only files whose fields all have one of these values: { index = [0, 1] }",
            .optional = true},
           {.name = "drop",
            .help = "Leaves out files in which some field has one of these values",
            .optional = true},
           {.name = "split",
            .kind = OptionKind::text,
            .help = "All files, or one side of a split by name that no seed changes",
            .fallback = "all",
            .choices = {"all", "train", "valid"}},
           {.name = "valid_share",
            .kind = OptionKind::number,
            .help = "The share of files that the split holds out, up to 500 files",
            .fallback = 0.05,
            .range = {.min = 0, .max = 1, .above_min = true}},
           {.name = "limit",
            .kind = OptionKind::integer,
            .help = "Takes only the first so many files, by name",
            .range = at_least(1),
            .optional = true},
           {"spread", OptionKind::flag, "Makes `limit` take evenly spaced files instead", false},
           {"distinct", OptionKind::flag, "Takes only the first row of a manifest for each file",
            false},
           {.name = "each",
            .kind = OptionKind::numbers,
            .help = "Yields every file once for each of these, which is then the output `each`",
            .optional = true},
           {.name = "extensions",
            .help =
                R"(What to take from a folder: "audio", "images", "all", or a list of extensions)",
            .fallback = "audio"},
           {.name = "max_bad_share",
            .kind = OptionKind::number,
            .help = "The share of unusable files past which the run stops",
            .fallback = 0.25,
            .range = between(0, 1),
            .harmless = true}},
      .placement = Placement::source,
      .draws = true,
      .check = check_files_options};
}

NodeSpec file_source_spec() {
  NodeSpec spec = files_spec();
  std::erase_if(spec.options, [](const OptionSpec& option) {
    return !holds({"path", "limit", "extensions", "max_bad_share"}, option.name);
  });
  return {.options = spec.options, .placement = spec.placement, .check = spec.check};
}

bool lists_files(const GraphNode& node) {
  return node.spec->placement == Placement::source && node.options.has("path") &&
         node.options.has("extensions");
}

CollectionRequest files_request(const GraphNode& node) {
  const Options& options = node.options;
  CollectionRequest request{
      .parts = read_data_parts(options.literal("path")),
      .extensions = read_extensions(options.literal("extensions")).value_or(audio_extensions()),
      .unique_names = !options.has("split")};
  if (options.has("limit")) request.limit = options.integer("limit");
  if (!options.has("split")) return request;
  if (options.flag("distinct")) request.admit = first_of_each_path;
  request.spread = options.flag("spread");
  request.valid_share = options.number("valid_share");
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
  if (options.has("pattern")) request.pattern.emplace(options.text("pattern"));
  for (const std::string_view option : {"keep", "drop"}) {
    for (const Literal::Entry& rule : entries_of(options.values.find(option))) {
      request.rules.push_back({rule.key, field_texts(rule.value), option == "keep"});
      if (!holds(request.fields, rule.key)) request.fields.push_back(rule.key);
    }
  }
  for (const Literal::Entry& field : entries_of(options.values.find("aliases")))
    request.field_sources.aliases[field.key] = field_texts(field.value);
  for (const Literal::Entry& field : entries_of(options.values.find("from_name"))) {
    const auto& when = field.value.as<std::string>();
    if (when != "never") request.field_sources.from_name[field.key] = when == "always";
  }
  return request;
}

void yield_file(const Collection& files, const CollectionRequest& request, std::int64_t file,
                Call& call) {
  call.item().source = files.path(file);
  if (request.split == CollectionRequest::Split::valid && files.is_in_both_splits(file))
    call.warn("it is the only file, so it serves for both training and validation");
  files.check_exists(file);
  call.out("path", call.item().source);
  call.out("name", files.name(file));
  if (request.unique_names) call.out("unique_name", files.unique_name(file));
  const std::vector<Literal> fields = files.fields(file);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (holds(call.output_names(), request.fields[i]))
      call.out(request.fields[i], Value(fields[i]));
  }
}

}  // namespace flowrun
