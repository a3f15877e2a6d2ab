#include "nodes/models/dac/networks.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "nodes/layers/conv.h"
#include "nodes/layers/snake.h"
#include "nodes/models/codec_parts.h"

namespace flowrun::dac {
namespace {

Conv1d convolution(const Scope& scope, Conv1dSettings conv) {
  const std::int64_t half = (conv.stride + 1) / 2;
  conv.padding = conv.stride > 1 ? Padding{half, half} : same_padding(conv.kernel, conv.dilation);
  conv.weights = {.weight_norm = true, .zero_bias = true};
  conv.winograd = true;
  return {scope, conv};
}

/// Zeros up to a multiple of the hop.
class WholeHops : public Layer {
 public:
  explicit WholeHops(std::int64_t hop) : hop_(hop) { declare({.stride = hop, .upsampling = hop}); }

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override {
    return pad_ends(input, 1, {}, hop_);
  }

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& /*call*/) const override {
    const Value padded =
        pad_ends(input.tensor(), {.right = (hop_ - (input.tensor().size(2) % hop_)) % hop_});
    return input.padded()
               ? padded.with_lengths({input.lengths().windowed(1, hop_, 0).ends() * hop_, 2})
               : padded;
  }

 private:
  std::int64_t hop_;
};

class ResidualUnit : public Layer {
 public:
  ResidualUnit(const Scope& scope, std::int64_t width, std::int64_t dilation)
      : mix_(convolution(scope / "conv2", {.in = width, .out = width})) {
    branch_.add(Snake(scope / "snake1", width));
    branch_.add(convolution(scope / "conv1",
                            {.in = width, .out = width, .kernel = 7, .dilation = dilation}));
    branch_.add(Snake(scope / "snake2", width));
    declare(scope, "residual_unit", branch_.timing());
  }

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override {
    return mix_.to_onnx(branch_.to_onnx(input)).op("Add", {input});
  }

 protected:
  /// Snake keeps the padding's zeros, and nothing after the first convolution mixes frames.
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override {
    return input.with(mix_.plus(branch_(input.tensor(), call), input.tensor(), call));
  }

 private:
  Sequential branch_;
  Conv1d mix_;
};

void add_residual_units(Sequential& network, const Scope& block, std::int64_t width) {
  for (std::int64_t unit = 1, dilation = 1; unit <= 3; ++unit, dilation *= 3)
    network.add(ResidualUnit(block / fmt::format("res_unit{}", unit), width, dilation));
}

}  // namespace

Sequential encoder(const Scope& scope, const CodecFacts& codec,
                   const std::vector<std::int64_t>& ratios, std::int64_t width) {
  Sequential network(scope, "encoder");
  network.add(WholeHops(codec.hop));
  network.add(convolution(scope / "conv1", {.in = codec.channels, .out = width, .kernel = 7}));
  std::int64_t level = 0;
  for (const std::int64_t ratio : ratios) {
    const Scope block = scope / "block" / level++;
    add_residual_units(network, block, width);
    network.add(Snake(block / "snake1", width));
    network.add(convolution(block / "conv1",
                            {.in = width, .out = 2 * width, .kernel = 2 * ratio, .stride = ratio}));
    width *= 2;
  }
  network.add(Snake(scope / "snake1", width));
  network.add(convolution(scope / "conv2", {.in = width, .out = codec.latent, .kernel = 3}));
  return network;
}

Sequential decoder(const Scope& scope, const CodecFacts& codec,
                   const std::vector<std::int64_t>& ratios, std::int64_t width) {
  Sequential network(scope, "decoder");
  network.add(convolution(scope / "conv1", {.in = codec.latent, .out = width, .kernel = 7}));
  std::int64_t level = 0;
  for (const std::int64_t ratio : std::vector(ratios.rbegin(), ratios.rend())) {
    const Scope block = scope / "block" / level++;
    network.add(Snake(block / "snake1", width));
    network.add(ConvTranspose1d(block / "conv_t1", {.in = width,
                                                    .out = width / 2,
                                                    .kernel = 2 * ratio,
                                                    .stride = ratio,
                                                    .cut = {(ratio + 1) / 2, (ratio + 1) / 2},
                                                    .weights = {.weight_norm = true},
                                                    .winograd = true}));
    width /= 2;
    add_residual_units(network, block, width);
  }
  network.add(Snake(scope / "snake1", width));
  network.add(convolution(scope / "conv2", {.in = width, .out = codec.channels, .kernel = 7}));
  network.add(Tanh());
  return network;
}

}  // namespace flowrun::dac
