#include <ATen/core/grad_mode.h>
#include <fmt/format.h>

#include "nodes/train/padded_call.h"
#include "runtime/node.h"
#include "runtime/precision.h"
#include "runtime/ranks.h"
#include "runtime/recompute.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class Forward : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "forward",
        .help = "Calls a method of a model, whose inputs and outputs it has.",
        .inputs = {{.name = "grad",
                    .help = "When false, this step's call records no tape.",
                    .optional = true,
                    .gradient = Gradient::enables}},
        .outputs_from = Outputs::of_method,
        .options = {{"model", OptionKind::method, "A model, or \"model.method\"."},
                    {.name = "mode",
                     .kind = OptionKind::text,
                     .help = "auto is train for a model that this flow trains, and otherwise eval.",
                     .default_value = "auto",
                     .choices = {"auto", "train", "eval"}},
                    {"autocast", OptionKind::flag,
                     "When false, it computes in float32 whatever the flow's precision.", true}},
        .placement = Placement::step,
        .effects = {Effect::mutates}};
  }

  explicit Forward(const NodeSetup& setup)
      : device_(setup.device),
        precision_(setup.options.flag("autocast") ? setup.flow.precision : Precision::float32) {
    const std::string& target = setup.options.text("model");
    const std::size_t dot = target.find('.');
    model_ = target.substr(0, dot);
    const Graph& graph = setup.graph;
    const GraphModel& model = *std::ranges::find(graph.models, model_, &GraphModel::name);
    const ModelSpec& type = *model.spec;
    if (type.audio_needs) hop_ = type.audio_needs(model.options).hop;
    method_ = dot == std::string::npos ? type.methods.front().name : target.substr(dot + 1);
    const auto declared = std::ranges::find(type.methods, method_, &MethodSpec::name);
    recomputes_ = model.recompute;
    shares_buffers_ = type.collective;
    streams_ = declared != type.methods.end() && declared->streams;

    const auto trains_model = [&](const GraphNode& node) {
      if (node.pruned || node.optimizer < 0) return false;
      return std::ranges::count(graph.optimizers[node.optimizer].options.texts("models"), model_) >
             0;
    };
    const std::string& mode = setup.options.text("mode");
    training_ =
        mode == "auto" ? std::ranges::any_of(setup.flow.nodes, trains_model) : mode == "train";
  }

  void run(Call& call) override {
    Model& model = call.model(model_);
    const bool training = training_ && call.training();
    if (training) call.will_change(model);
    MethodCall method{.method = method_,
                      .ports = call,
                      .training = training,
                      .random = call.random(),
                      .stream = stream_for(call.piece()),
                      .share = call.share()};
    {
      const Autocast autocast(precision_, device_);
      std::optional<Recomputing> recomputing;
      if (recomputes_) recomputing.emplace(&model);
      call_without_padding(model, method, hop_);
    }
    // Lists stay as they are: float32 copies of a critic's features would double its memory.
    for (Value& output : call.outputs()) output = widened(output);
    if (training && !shares_buffers_) broadcast_buffers(model, call.ranks());
  }

 private:
  static void broadcast_buffers(const Model& model, Ranks& ranks) {
    if (!ranks.grouped()) return;
    std::vector<Tensor> buffers;
    for (const ModelTensor& entry : model.tensors()) {
      // `variable_data` hides the change from autograd, which has saved batch norm's running
      // statistics although it does not need them.
      if (entry.role != ModelTensor::Role::parameter)
        buffers.push_back(entry.tensor.variable_data());
    }
    ranks.broadcast_together(buffers);
  }

  Stream* stream_for(const Piece& piece) {
    if (piece.whole()) return nullptr;
    if (!streams_) {
      throw InputError(fmt::format(
          "{}.{} cannot take a file piece by piece; call a method that can, or load files whole",
          model_, method_));
    }
    if (piece.first()) stream_.memory.clear();
    stream_.ends = piece.last();
    return &stream_;
  }

  at::Device device_;
  Precision precision_;
  std::string model_;
  std::string method_;
  std::int64_t hop_ = 0;
  bool training_ = false;
  bool shares_buffers_ = false;
  bool streams_ = false;
  bool recomputes_ = false;
  Stream stream_;
};

const Register<Forward> forward_type;

}  // namespace
}  // namespace flowrun
