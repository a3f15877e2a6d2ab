#include <fmt/format.h>

#include <map>
#include <set>

#include "core/report.h"
#include "core/text.h"
#include "nodes/data/field_rules.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

void check_classes(const Options& options, const std::vector<std::string>& /*wires*/,
                   const Complain& complain) {
  const Literal& classes = options.literal("classes");
  const std::vector<std::string> names = field_texts(classes);
  if (!classes.is<Literal::List>() || names.empty()) {
    complain("classes", classes.brief() + " is no list of classes",
             R"(list texts or numbers, as in ["music", "speech"])");
  }
  std::set<std::string> seen;
  for (const std::string& name : names) {
    if (seen.insert(name).second) continue;
    complain("classes", fmt::format("classes lists {} twice", in_quotes(name)), "list it once");
  }
}

class ClassIndexNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "class_index",
        .help = "Numbers an item's label by its place in a list. Any other label is a bad file.",
        .inputs = {{"label", "Text or a number, such as a field of `files`"}},
        .outputs = {{"index", "From 0"}},
        .options = {{.name = "classes", .help = "The labels, in the order of the logits"}},
        .placement = Placement::data,
        .check = check_classes};
  }

  explicit ClassIndexNode(const NodeSetup& setup)
      : classes_(field_texts(setup.options.literal("classes"))) {
    for (const std::string& name : classes_) indices_.emplace(name, std::ssize(indices_));
  }

  void run(Call& call) override {
    const std::string label = field_text(call.in("label").literal());
    const auto found = indices_.find(label);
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
