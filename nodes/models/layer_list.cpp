#include "nodes/layers/nesting.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class LayersModel : public Model {
 public:
  static ModelSpec spec() {
    return {.type = "layers",
            .help = "Runs a list of layers, with the tensor names of PyTorch's nn.Sequential",
            .options = {{"layers", OptionKind::layers,
                         "A list of tables, each with a layer's `type` and its options"}},
            .methods = {{.name = "forward",
                         .help = "Runs the layers in order",
                         .inputs = {{"input", "A tensor whose first axis is the batch"}},
                         .outputs = per_item({{"output", "The last layer's result"}}),
                         .streams = true}},
            .collective = true};
  }

  LayersModel(const Options& options, const Random& random)
      : network_(build_layers(options.literal("layers"), Scope(*this, random))) {}

  [[nodiscard]] PaddingUse padding_use(const MethodCall& /*call*/) const override {
    return PaddingUse::masked;
  }

  [[nodiscard]] std::optional<Timing> timing(std::string_view /*method*/) const override {
    return network_.timing();
  }

  void call(MethodCall& call) override {
    const Value& input = call.ports.in("input");
    const Value output = network_.apply(Value(input.tensor()).with_lengths(input.lengths()), call);
    if (output.absent()) return;
    const bool is_like_input = keeps_shape(input.tensor(), output.tensor(), call.stream != nullptr);
    call.ports.out("output", is_like_input
                                 ? input.with(output.tensor()).with_lengths(output.lengths())
                                 : output);
  }

 private:
  /// Audio stays audio only if it does: logits have no sample rate. A piece need not keep its
  /// length.
  [[nodiscard]] bool keeps_shape(const Tensor& input, const Tensor& output, bool is_piece) const {
    if (!is_piece) return output.sizes() == input.sizes();
    const auto frame = [](const Tensor& signal) {
      return signal.sizes().slice(0, signal.dim() - 1);
    };
    return frame(output) == frame(input) &&
           network_.timing().stride == network_.timing().upsampling;
  }

  Sequential network_;
};

const Register<LayersModel> layers_type;

}  // namespace

}  // namespace flowrun
