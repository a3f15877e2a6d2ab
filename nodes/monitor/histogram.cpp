#include <ATen/ATen.h>
#include <fmt/format.h>

#include <map>
#include <optional>

#include "nodes/monitor/binning.h"
#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

/// What one wire or parameter has held since it was last shown.
struct Gathered {
  Value::List tensors;
  std::int64_t values = 0;
};

/// The values for each histogram: all together, or those of each index along the dimension `by`.
std::vector<Tensor> split_values(const Value::List& values, std::optional<std::int64_t> by) {
  std::vector<std::vector<Tensor>> parts;
  const auto split = [&](const Tensor& all) { return by ? all.unbind(*by) : std::vector{all}; };
  for (const Value& value : values) {
    const Tensor tensor = value.tensor().cpu();
    std::vector<Tensor> slices = split(tensor);
    if (value.padded()) {
      const std::vector<Tensor> masks = split(value.lengths().mask(tensor).expand_as(tensor));
      for (std::size_t i = 0; i < slices.size(); ++i) slices[i] = slices[i].masked_select(masks[i]);
    }
    parts.resize(std::max(parts.size(), slices.size()));
    for (std::size_t i = 0; i < slices.size(); ++i) parts[i].push_back(slices[i].flatten());
  }
  std::vector<Tensor> joined;
  for (const std::vector<Tensor>& part : parts) joined.push_back(at::cat(part));
  return joined;
}

class HistogramNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "histogram",
        .help =
            "Shows how values are spread, in TensorBoard and the report. In a flow that `eval` "
            "runs, one histogram covers all batches.",
        .any_inputs = PortSpec{.help = "A tensor or a list of them. Whole numbers, such as codes, "
                                       "get a bin each.",
                               .optional = true,
                               .gradient = Gradient::stops},
        .options = {{.name = "model",
                     .kind = OptionKind::model,
                     .help = "Also shows each parameter of this model.",
                     .optional = true},
                    {.name = "by",
                     .kind = OptionKind::integer,
                     .help = "Shows a wire once for each index along this dimension, such as "
                             "each codebook.",
                     .range = between(-8, 8),
                     .optional = true},
                    {"bins", OptionKind::integer,
                     "Values that are not whole numbers fall into this many bins", 64,
                     between(1, 4096)}},
        .placement = Placement::step,
        .effects = {Effect::writes, Effect::observes},
        .check = check};
  }

  explicit HistogramNode(const NodeSetup& setup)
      : reporter_(&setup.reporter),
        flow_(setup.flow.name),
        name_(setup.node.name),
        bins_(setup.options.integer("bins")) {
    if (setup.options.has("model")) model_ = setup.options.text("model");
    if (setup.options.has("by")) by_ = setup.options.integer("by");
  }

  void run(Call& call) override {
    constexpr std::int64_t enough_values = 1 << 22;
    for (const auto& [wire, value] : call.inputs()) {
      if (value.absent()) continue;
      Gathered& gathered = wires_[wire];
      if (gathered.values >= enough_values) continue;
      for (const Value& each : value.is_list() ? value.list() : Value::List{value}) {
        const Tensor tensor = each.tensor();
        check_tensor(wire, tensor);
        gathered.tensors.push_back(each.with(tensor.detach()));
        gathered.values += tensor.numel();
      }
    }
    has_run_ = true;
    if (!call.evaluating()) finish(call);
  }

  void finish(Call& call) override {
    auto wires = std::exchange(wires_, {});
    if (!std::exchange(has_run_, false) || !reporter_->shows()) return;
    // At most one copy of the weights waits in memory.
    call.wait_for_write(weights_job_);
    const std::int64_t job = call.write([this, step = reporter_->run_step(),
                                         wires = std::move(wires), weights = copy_weights(call)] {
      for (const auto& [wire, gathered] : wires) show_wire(step, wire, gathered);
      for (const auto& [name, value] : weights) show(step, name, value.tensor());
    });
    if (!model_.empty()) weights_job_ = job;
  }

 private:
  static void check(const Options& options, const std::vector<std::string>& wires,
                    const ReportError& report_error) {
    if (wires.empty() && !options.has("model")) {
      report_error("", "it has nothing to show",
                   R"(add in.<name> = "<node>", or model = "<model>")");
    }
  }

  void check_tensor(const std::string& wire, const Tensor& tensor) const {
    constexpr std::int64_t most_histograms = 1024;
    if (tensor.is_complex()) {
      throw InputError(fmt::format("'{0}' is complex; wire its abs() instead", wire));
    }
    if (!by_) return;
    if (*by_ >= tensor.dim() || *by_ < -tensor.dim()) {
      throw InputError(fmt::format("by = {} names no dimension of '{}', which has {}", *by_, wire,
                                   tensor.dim()));
    }
    if (tensor.size(*by_) > most_histograms) {
      throw InputError(fmt::format("by = {} would make {} histograms of '{}'; the limit is {}",
                                   *by_, tensor.size(*by_), wire, most_histograms));
    }
  }

  [[nodiscard]] std::vector<NamedValue> copy_weights(const Call& call) const {
    std::vector<NamedValue> weights;
    if (model_.empty()) return weights;
    for (const ModelTensor& entry : call.model(model_).tensors()) {
      if (entry.role != ModelTensor::Role::parameter) continue;
      weights.push_back({model_ + "/" + entry.name, entry.tensor.detach().clone()});
    }
    return weights;
  }

  void show_wire(std::int64_t step, const std::string& wire, const Gathered& gathered) const {
    const std::vector<Tensor> parts = split_values(gathered.tensors, by_);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      show(step, by_ ? fmt::format("{}/{}", wire, i) : wire, parts[i]);
    }
  }

  void show(std::int64_t step, const std::string& name, const Tensor& values) const {
    reporter_->show(step, fmt::format("{}/{}/{}", flow_, name_, name),
                    [&] { return bin_values(values, bins_); });
  }

  Reporter* reporter_;
  std::string flow_;
  std::string name_;
  std::int64_t bins_;
  std::string model_;
  std::optional<std::int64_t> by_;

  std::map<std::string, Gathered> wires_;
  bool has_run_ = false;
  std::int64_t weights_job_ = 0;
};

const Register<HistogramNode> histogram_type;

}  // namespace
}  // namespace flowrun
