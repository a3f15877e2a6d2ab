#include "nodes/data/files.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/read/table.h"
#include "core/text.h"
#include "nodes/data/names.h"
#include "runtime/registry.h"
#include "runtime/session.h"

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
             R"(give "audio", "all", or a list such as ["wav", "flac"])");
  }
  if (options.has("pattern")) check_name_pattern(options.text("pattern"), complain);
  for (const char* option : {"keep", "drop"}) {
    if (options.has(option)) check_field_rules(option, options.literal(option), complain);
  }
}

class FilesNode : public Source {
 public:
  static NodeSpec spec() {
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
              .help = "A folder, file, glob, manifest or builtin:audio; or a list of these, each "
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
             {.name = "each",
              .kind = OptionKind::numbers,
              .help = "Yields every file once for each of these, which is then the output `each`",
              .optional = true},
             {.name = "extensions",
              .help = R"(What to take from a folder: "audio", "all", or a list of extensions)",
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

  explicit FilesNode(const NodeSetup& setup)
      : request_(files_request(setup.node)),
        files_(request_),
        order_(setup.random.at("order")),
        each_(setup.options.has("each") ? setup.options.numbers("each") : std::vector<double>{}),
        shuffle_(setup.options.flag("shuffle")),
        max_bad_share_(setup.options.number("max_bad_share")) {
    for (const std::string& warning : files_.warnings()) setup.session.warn(warning);
  }

  [[nodiscard]] std::int64_t size() const override { return files_.size() * rounds(); }
  [[nodiscard]] double bad_share_limit() const override {
    return max_bad_share_ / static_cast<double>(rounds());
  }

  void list(const std::function<void(std::string_view, std::string_view)>& visit) const override {
    for (std::int64_t file = 0; file < files_.size(); ++file) {
      visit(files_.name(file), files_.stamp(file));
    }
  }

  void run(Call& call) override {
    Item& item = call.item();
    const bool draws = item.attempt > 0 || item.slot >= size();
    const std::int64_t place = draws ? call.random().below(size()) : item.slot;
    const std::int64_t slot = place / rounds();
    if (!each_.empty() && holds(call.output_names(), "each"))
      call.out("each", each_[place % rounds()]);
    const std::int64_t file = shuffle_ ? files_.shuffled(order_, item.epoch, slot) : slot;
    item.source = files_.path(file);
    if (request_.split == CollectionRequest::Split::valid && files_.is_in_both_splits(file)) {
      call.warn("it is the only file, so it serves for both training and validation");
    }
    files_.check_exists(file);
    call.out("path", item.source);
    call.out("name", files_.name(file));
    if (request_.unique_names) call.out("unique_name", files_.unique_name(file));
    const std::vector<Literal> fields = files_.fields(file);
    for (std::size_t i = 0; i < fields.size(); ++i) {
      const std::string& field = request_.fields[i];
      if (holds(call.output_names(), field)) call.out(field, Value(fields[i]));
    }
  }

 private:
  [[nodiscard]] std::int64_t rounds() const { return std::max<std::int64_t>(1, std::ssize(each_)); }

  CollectionRequest request_;
  Collection files_;
  Random order_;
  std::vector<double> each_;
  bool shuffle_;
  double max_bad_share_;
};

const Register<FilesNode> files_type;

}  // namespace

NodeSpec file_source_spec() {
  NodeSpec spec = FilesNode::spec();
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
      .unique_names = node.spec->type != "files"};
  if (options.has("limit")) request.limit = options.integer("limit");
  if (node.spec->type != "files") return request;
  request.valid_share = options.number("valid_share");
  if (options.text("split") == "train") request.split = CollectionRequest::Split::train;
  if (options.text("split") == "valid") request.split = CollectionRequest::Split::valid;
  for (const std::string& output : node.outputs) {
    if (output == "unique_name") {
      request.unique_names = true;
    } else if (!is_own_output(output) && (output != "each" || !options.has("each"))) {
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
  return request;
}

}  // namespace flowrun
