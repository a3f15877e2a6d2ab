#include <fmt/format.h>

#include <algorithm>

#include "nodes/io/npy.h"
#include "nodes/output/output_folder.h"
#include "runtime/node.h"
#include "runtime/registry.h"
#include "runtime/safetensors.h"

namespace flowrun {
namespace {

struct TensorsToWrite {
  std::string name;
  TensorMap by_wire = {};
};

/// A wire's tensor for each item, without its padding.
std::vector<Tensor> split_into_items(const Value& value, bool batched) {
  const Tensor whole = batched ? value.tensor() : value.tensor().unsqueeze(0);
  if (whole.dim() == 0) return {};
  std::vector<Tensor> items = whole.unbind(0);
  const Lengths& own = value.lengths();
  if (!own || (batched && own.axis() == 0)) return items;
  const Lengths lengths = batched ? own : Lengths(own.ends().unsqueeze(0), own.axis() + 1);
  const std::vector<std::int64_t> ends = lengths.per_item(whole.size(0));
  for (std::size_t i = 0; i < items.size(); ++i)
    items[i] = items[i].narrow(lengths.axis() - 1, 0, ends[i]);
  return items;
}

void write_item_tensors(OutputFolder& output, const TensorsToWrite& item, bool as_npy,
                        const std::string& note) {
  if (!as_npy) {
    output.write(item.name, "", encode_safetensors(item.by_wire, note));
    return;
  }
  for (const auto& [wire, tensor] : item.by_wire) {
    output.write(item.name, item.by_wire.size() > 1 ? "-" + wire : "",
                 encode_npy(tensor) + encode_npy_note(note));
  }
}

class WriteTensorsNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "write_tensors",
        .help = "Writes each item's tensors into a folder, as .npy or .safetensors files.",
        .inputs = {{.name = "name",
                    .help = "Each item's relative file name; the extension is replaced"}},
        .any_inputs = PortSpec{.name = "tensor",
                               .help = "One item, or below `batch` the items along axis 0",
                               .gradient = Gradient::stops},
        .options = {{"folder", OptionKind::path, "Where the files go"},
                    {.name = "format",
                     .kind = OptionKind::text,
                     .help = "npy gives a file for each wire, and safetensors one for all",
                     .default_value = "npy",
                     .choices = {"npy", "safetensors"}},
                    {"remember", OptionKind::any,
                     "Params that go into the files, which `load_tensor` then refuses in a graph "
                     "where they differ",
                     Literal::Table{}}},
        .effects = {Effect::writes, Effect::observes},
        .check = check};
  }

  explicit WriteTensorsNode(const NodeSetup& setup)
      : files_(&setup.files),
        provenance_(&setup.models.provenance()),
        flow_(&setup.flow),
        remember_(&setup.options.literal("remember")),
        as_npy_(setup.options.text("format") == "npy"),
        output_(std::make_shared<OutputFolder>(setup.options.text("folder"),
                                               setup.options.text("format"), setup)) {
    files_->add_output_folder(output_->path());
  }

  void run(Call& call) override {
    const Value& names = call.in("name");
    std::vector<TensorsToWrite> items;
    for (const Value& name : names.is_list() ? names.list() : Value::List{names}) {
      items.push_back({name.text()});
    }
    for (const auto& [wire, value] : call.inputs()) {
      if (wire == "name") continue;
      const std::vector<Tensor> tensors = split_into_items(value, names.is_list());
      if (tensors.size() != items.size()) {
        throw InputError(fmt::format("'{}' is {}, but its first axis must hold the {} named items",
                                     wire, value.describe(), items.size()));
      }
      for (std::size_t i = 0; i < items.size(); ++i) {
        items[i].by_wire[wire] = tensors[i].detach().cpu();
      }
    }
    files_->note_output(output_->path());
    call.write([output = output_, as_npy = as_npy_, items = std::move(items),
                note = provenance_->note_for(*flow_, *remember_)] {
      for (const TensorsToWrite& item : items) write_item_tensors(*output, item, as_npy, note);
    });
  }

 private:
  static void check(const Options& options, const std::vector<std::string>& wires,
                    const ReportError& report_error) {
    if (std::ranges::count(wires, "name") == std::ssize(wires)) {
      report_error("", "it has no tensor to write", R"(add in.<name> = "<node>")");
    }
    if (!options.literal("remember").is<Literal::Table>())
      report_error("remember", "remember must be a table",
                   R"(write remember = { floor = "${floor}" })");
    if (options.text("folder").empty()) {
      report_error("folder", "the folder is empty text", "name a folder");
    }
  }

  RunFiles* files_;
  Provenance* provenance_;
  const GraphFlow* flow_;
  const Literal* remember_;
  bool as_npy_;
  std::shared_ptr<OutputFolder> output_;
};

const Register<WriteTensorsNode> write_tensors_type;

}  // namespace
}  // namespace flowrun
