#include <fmt/format.h>

#include "core/report.h"
#include "nodes/models/layers/layer_list.h"
#include "runtime/errors.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class LayersModel : public Model {
 public:
  static ModelSpec spec() {
    return {
        .type = "layers",
        .help = "Stock layers in a row, with the tensor names of PyTorch's nn.Sequential",
        .options = {{.name = "layers",
                     .help = "A list of tables, each with its options and a `type`: " +
                             listed(names_of(layer_types()))}},
        .methods = {{.name = "forward",
                     .help = "Runs the layers in order",
                     .inputs = {{"input", "A tensor whose first axis is the batch"}},
                     .outputs = {{"output", "The last layer's result"}}}},
        .check = [](const Options& options, const auto& /*wires*/,
                    const ReportError& report_error) { read_layers(options.literal("layers"), report_error); },
        .collective = true};
  }

  LayersModel(const Options& options, const Random& random) {
    const Scope scope(*this, random);
    const auto refuse = [](const auto& /*option*/, const auto& message, const auto& /*fix*/) {
      throw InputError(message);
    };
    for (const DeclaredLayer& layer : read_layers(options.literal("layers"), refuse)) {
      layers_.push_back(
          {layer.type, layer.type->build(layer.options, scope / std::ssize(layers_))});
    }
  }

  [[nodiscard]] PaddingUse padding_use(const MethodCall& /*call*/) const override {
    return PaddingUse::masked;
  }

  void call(MethodCall& call) override {
    const Value& input = call.ports.in("input");
    Value signal = Value(input.tensor()).with_lengths(input.lengths());
    for (std::size_t index = 0; index < layers_.size(); ++index) {
      signal = run_layer(index, signal, call);
      signal = signal.with(signal.lengths().filled(signal.tensor()));
    }
    // Audio stays audio only if it keeps its shape: logits have no sample rate.
    const bool same_shape = signal.tensor().sizes() == input.tensor().sizes();
    call.ports.out(
        "output", same_shape ? input.with(signal.tensor()).with_lengths(signal.lengths()) : signal);
  }

 private:
  struct BuiltLayer {
    const LayerType* type;
    StockLayer run;
  };

  [[nodiscard]] Value run_layer(std::size_t index, const Value& input,
                                const MethodCall& call) const {
    const auto explained = [&](const std::exception& error) {
      return fmt::format("layer {} ({}) failed on {}: {}", index, layers_[index].type->name,
                         input.describe(), plain_message(error));
    };
    try {
      return layers_[index].run(input, call);
    } catch (const InputError& error) {
      throw InputError(explained(error));
    } catch (const c10::Error& error) {
      throw std::runtime_error(explained(error));
    }
  }

  std::vector<BuiltLayer> layers_;
};

const Register<LayersModel> layers_type;

}  // namespace
}  // namespace flowrun
