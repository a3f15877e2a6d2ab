#include <algorithm>

#include "nodes/batch/stack.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class BatchNode : public Batcher {
 public:
  static NodeSpec spec() {
    return {.type = "batch",
            .help = "Joins items into a batch on the device, and ends the data lane.",
            .any_inputs = PortSpec{.name = "value",
                                   .help = "Tensors are stacked, numbers become a tensor, and "
                                           "texts a list"},
            .outputs = replicated({{.name = "size", .help = "The number of items in this batch"}}),
            .outputs_from = Outputs::of_inputs,
            .options = {{.name = "size",
                         .kind = OptionKind::integer,
                         .help = "Items in a batch",
                         .range = between(1, 1'000'000)},
                        {.name = "last",
                         .kind = OptionKind::text,
                         .help = "An epoch's smaller last batch is kept, dropped, or filled with "
                                 "random items",
                         .default_value = "keep",
                         .choices = {"keep", "drop", "fill"}},
                        {.name = "pad",
                         .kind = OptionKind::number,
                         .help = "The value that fills shorter items up to the longest",
                         .default_value = 0.0}},
            .role = Role::batch,
            .check = check};
  }

  explicit BatchNode(const NodeSetup& setup)
      : size_(setup.options.integer("size")), pad_(setup.options.number("pad")) {
    if (setup.options.text("last") == "drop") remainder_ = Remainder::drop;
    if (setup.options.text("last") == "fill") remainder_ = Remainder::fill;
  }

  [[nodiscard]] std::int64_t size() const override { return size_; }
  [[nodiscard]] Remainder remainder() const override { return remainder_; }
  [[nodiscard]] double padding() const override { return pad_; }

  void run(Call& call) override {
    for (const auto& [wire, items] : call.inputs()) {
      call.out(wire, stack_items(items.list(), pad_, wire));
    }
    call.out("size", std::ssize(call.inputs().front().value.list()));
  }

 private:
  static void check(const Options& /*options*/, const std::vector<std::string>& wires,
                    const ReportError& report_error) {
    if (std::ranges::find(wires, "size") != wires.end()) {
      report_error("", "the wire 'size' clashes with the output of that name", "rename the wire");
    }
  }

  std::int64_t size_;
  double pad_;
  Remainder remainder_ = Remainder::keep;
};

const Register<BatchNode> batch_type;

}  // namespace
}  // namespace flowrun
