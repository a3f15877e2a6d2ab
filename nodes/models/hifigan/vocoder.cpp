#include <ATen/ATen.h>

#include "nodes/layers/conv.h"
#include "nodes/models/audio_input.h"
#include "nodes/models/codec_parts.h"
#include "nodes/models/hifigan/spec.h"
#include "runtime/registry.h"

namespace flowrun::hifigan {
namespace {

constexpr PreActivation after_leaky_relu = {.leaky_slope = 0.1};
constexpr PreActivation after_last_leaky_relu = {.leaky_slope = 0.01};

/// Keeps the length.
Conv1d same_convolution(const Scope& scope, Conv1dSettings conv) {
  conv.padding = same_padding(conv.kernel, conv.dilation);
  conv.weights = {.weight_norm = true};
  conv.winograd = true;
  return {scope, conv};
}

class ResidualBlock : public Layer {
 public:
  ResidualBlock(const Scope& scope, std::int64_t width, std::int64_t kernel,
                const std::vector<std::int64_t>& dilations) {
    const Conv1dSettings plain{
        .before = after_leaky_relu, .in = width, .out = width, .kernel = kernel};
    Conv1dSettings dilated = plain;
    Timing timing;
    for (const std::int64_t dilation : dilations) {
      const std::int64_t unit = std::ssize(units_);
      dilated.dilation = dilation;
      units_.push_back({same_convolution(scope / "convs1" / unit, dilated),
                        same_convolution(scope / "convs2" / unit, plain)});
      timing = timing.then(units_.back().dilated.timing()).then(units_.back().plain.timing());
    }
    declare(scope, "residual_block", timing);
  }

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override {
    OnnxValue signal = input;
    for (const auto& [dilated, plain] : units_)
      signal = plain.to_onnx(dilated.to_onnx(signal)).op("Add", {signal});
    return signal;
  }

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& /*call*/) const override {
    Tensor signal = input.tensor();
    for (const auto& [dilated, plain] : units_) signal = plain.plus(dilated(signal), signal);
    return signal;
  }

 private:
  struct Unit {
    Conv1d dilated;
    Conv1d plain;
  };

  std::vector<Unit> units_;
};

/// The multi-receptive-field fusion: the mean of residual blocks with different kernels.
class Fusion : public Layer {
 public:
  explicit Fusion(std::vector<ResidualBlock> blocks) : blocks_(std::move(blocks)) {
    Timing timing;
    for (const ResidualBlock& block : blocks_) timing = timing.beside(block.timing());
    declare(timing);
  }

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override {
    std::vector<OnnxValue::Operand> results;
    for (const ResidualBlock& block : blocks_) results.emplace_back(block.to_onnx(input));
    return input.graph()
        .node("Sum", results, {})
        .front()
        .op("Div", {static_cast<double>(blocks_.size())});
  }

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& /*call*/) const override {
    Tensor sum = blocks_.front()(input.tensor());
    for (std::size_t block = 1; block < blocks_.size(); ++block)
      sum = sum + blocks_[block](input.tensor());
    return sum / std::ssize(blocks_);
  }

 private:
  std::vector<ResidualBlock> blocks_;
};

Sequential vocoder_network(const Scope& scope, const Options& options) {
  Sequential network;
  std::int64_t width = options.integer("width");
  network.add(same_convolution(scope / "conv_pre",
                               {.in = options.integer("feature_size"), .out = width, .kernel = 7}));
  std::int64_t stage = 0;
  std::int64_t block = 0;
  for (const std::int64_t ratio : options.integers("ratios")) {
    const std::int64_t kernel = upsampling_kernels(options)[stage];
    const std::int64_t overhang = kernel - ratio;
    network.add(
        ConvTranspose1d(scope / "ups" / stage++, {.before = after_leaky_relu,
                                                  .in = width,
                                                  .out = width / 2,
                                                  .kernel = kernel,
                                                  .stride = ratio,
                                                  .cut = {overhang / 2, overhang - (overhang / 2)},
                                                  .weights = {.weight_norm = true},
                                                  .winograd = true}));
    width /= 2;
    std::vector<ResidualBlock> blocks;
    for (const std::int64_t block_kernel : options.integers("block_kernels"))
      blocks.emplace_back(scope / "resblocks" / block++, width, block_kernel,
                          options.integers("dilations"));
    network.add(Fusion(std::move(blocks)));
  }
  network.add(same_convolution(
      scope / "conv_post", {.before = after_last_leaky_relu, .in = width, .out = 1, .kernel = 7}));
  network.add(Tanh());
  return network;
}

class Vocoder : public Model {
 public:
  static ModelSpec spec() { return vocoder_spec(); }

  Vocoder(const Options& options, const Random& random)
      : rate_(options.integer("sample_rate")),
        feature_size_(options.integer("feature_size")),
        network_(vocoder_network(Scope(*this, random), options)) {}

  [[nodiscard]] std::optional<Timing> timing(std::string_view /*method*/) const override {
    return network_.timing();
  }

  void call(MethodCall& call) override {
    const Tensor audio = network_(vocoder_input(call.ports.in("features"), feature_size_), call);
    if (audio.defined()) call.ports.out("audio", {audio, {.rate = rate_}});
  }

  [[nodiscard]] std::map<std::string, std::string> onnx_files(double /*bandwidth*/) override {
    OnnxGraph graph;
    onnx_audio_output(
        network_.to_onnx(graph.input("features", at::kFloat, {"batch", feature_size_, "frames"})),
        1);
    return {{"decoder.onnx", graph.finish()}};
  }

 private:
  std::int64_t rate_;
  std::int64_t feature_size_;
  Sequential network_;
};

const Register<Vocoder> vocoder_type;

}  // namespace

}  // namespace flowrun::hifigan
