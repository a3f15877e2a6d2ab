#include <fmt/format.h>

#include <cmath>
#include <map>
#include <set>

#include "core/read/table.h"
#include "core/report.h"
#include "core/text.h"
#include "nodes/corpus/field_rules.h"
#include "nodes/sources/files.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

void check_classes(const Options& options, const std::vector<std::string>& /*wires*/,
                   const ReportError& report_error) {
  if (options.has("classes") == options.has("path")) {
    report_error("", "it needs either `classes` or `path`",
                 R"(list them, as in classes = ["music", "speech"])");
    return;
  }
  if (options.has("path")) {
    if (read_data_parts(options.literal("path")).empty())
      report_error("path", options.literal("path").brief() + " does not name data",
                   "give a path, or a list");
    return;
  }
  const Literal& classes = options.literal("classes");
  const std::vector<std::string> names = field_texts(classes);
  if (!classes.is<Literal::List>() || names.empty()) {
    report_error("classes", classes.brief() + " is no list of classes",
                 R"(list texts or numbers, as in ["music", "speech"])");
  }
  std::set<std::string> seen;
  for (const std::string& name : names) {
    if (seen.insert(name).second) continue;
    report_error("classes", fmt::format("classes lists {} twice", in_quotes(name)), "list it once");
  }
}

/// The values that a field has in the files at `path`, which are listed as the flow's own are.
std::vector<std::string> classes_found(const NodeSetup& setup) {
  if (!lists_files(setup.flow.nodes[0]))
    throw InputError("`path` needs a flow that starts from files");
  const CollectionRequest own = files_request(setup.flow.nodes[0]);
  CollectionRequest request;
  request.parts = read_data_parts(setup.options.literal("path"));
  request.extensions = own.extensions;
  request.fields = {setup.options.text("field")};
  request.pattern = own.pattern;
  request.field_sources = own.field_sources;
  const Collection files(request);
  // Numbers come first, by their size.
  std::set<std::pair<double, std::string>> labels;
  for (std::int64_t file = 0; file < files.size(); ++file) {
    try {
      const Literal label = files.fields(file)[0];
      labels.emplace(label.is_number() ? label.number() : INFINITY, field_text(label));
    } catch (const BadItem&) {
      continue;  // It is named when its turn comes.
    }
  }
  if (labels.size() < 2) {
    throw InputError(
        fmt::format("the files of {} have {} values of the field {}, too few for classes",
                    printable(setup.options.literal("path").brief()), labels.size(),
                    in_quotes(setup.options.text("field"))));
  }
  std::vector<std::string> names;
  for (const auto& label : labels) names.push_back(label.second);
  return names;
}

/// Trained weights keep the numbers of their classes. A run that goes on with more adds them last.
std::vector<std::string> classes_of_run(const NodeSetup& setup) {
  Lineage& lineage = setup.lineage;
  const std::string field = printable(setup.options.text("field"));
  std::vector<std::string> classes;
  for (const nlohmann::json& name : lineage.recalled[classes_fact][field]) {
    if (name.is_string()) classes.push_back(name);
  }
  if (classes.empty() || !setup.graph.optimizers.empty()) {
    const std::set<std::string> known(classes.begin(), classes.end());
    for (const std::string& name : classes_found(setup)) {
      if (!known.contains(printable(name))) classes.push_back(printable(name));
    }
  }
  if (setup.flow.trains) lineage.facts[classes_fact][field] = classes;
  return classes;
}

class ClassIndexNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "class_index",
        .help = "Numbers an item's label by its place in a list. Any other label is a bad file.",
        .inputs = {{"label", "Text or a number, such as a field of `files`"}},
        .outputs = per_item({{"index", "The label's place counts from 0"}}),
        .options = {{.name = "classes",
                     .help = "The labels, in the order of the logits",
                     .optional = true},
                    {.name = "path",
                     .help = "In place of `classes`: data whose labels, sorted, are the classes of "
                             "a new run. They then go with its weights",
                     .optional = true,
                     .harmless = true},
                    {"field", OptionKind::text, "With `path`: the field that holds the label",
                     "label"}},
        .placement = Placement::data,
        .check = check_classes};
  }

  explicit ClassIndexNode(const NodeSetup& setup)
      : classes_(setup.options.has("path") ? classes_of_run(setup)
                                           : field_texts(setup.options.literal("classes"))) {
    for (const std::string& name : classes_)
      indices_.emplace(printable(name), std::ssize(indices_));
  }

  void run(Call& call) override {
    const std::string label = field_text(call.in("label").literal());
    const auto found = indices_.find(printable(label));
    if (found == indices_.end()) {
      throw BadItem(fmt::format("its label {} is not among the classes; {}", in_quotes(label),
                                suggestion(label, classes_)));
    }
    call.out("index", found->second);
  }

 private:
  std::vector<std::string> classes_;
  std::map<std::string, std::int64_t> indices_;
};

const Register<ClassIndexNode> class_index_type;

}  // namespace
}  // namespace flowrun
