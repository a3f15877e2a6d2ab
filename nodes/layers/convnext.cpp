#include "nodes/layers/convnext.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "nodes/layers/layer_parts.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

Linear small_linear(const Scope& scope, std::int64_t in, std::int64_t out) {
  return {scope, in, out, small_weights(scope, {out, in})};
}

const Register<ConvNext> convnext_type;

}  // namespace

ConvWeightSettings small_weights(const Scope& scope, at::IntArrayRef shape) {
  return {.zero_bias = true, .initial_weight = scope.random("weight").normal(shape) * 0.02};
}

LayerSpec ConvNext::spec() {
  return {"convnext",
          "A ConvNeXt block, which keeps the shape of [batch, channels, frames]",
          {in_option(),
           {"inner_width",
            OptionKind::integer,
            "The width between its two linear layers",
            {},
            between(1, 1'000'000)},
           window_option("kernel", "The size of its depthwise filters", 1, 7),
           {"scale", OptionKind::number, "The learned scale of its branch starts at this", 1.0}}};
}

ConvNext::ConvNext(const Options& options, const Scope& scope)
    : ConvNext(scope, {options.integer("in"), options.integer("inner_width"),
                       options.integer("kernel"), options.number("scale")}) {}

ConvNext::ConvNext(const Scope& scope, const Settings& settings)
    : depthwise_(scope / "dwconv", {.in = settings.width,
                                    .out = settings.width,
                                    .kernel = settings.kernel,
                                    .groups = settings.width,
                                    .padding = same_padding(settings.kernel),
                                    .weights = small_weights(
                                        scope / "dwconv", {settings.width, 1, settings.kernel})}),
      feed_forward_{LayerNorm(scope / "norm", settings.width, 1e-6),
                    small_linear(scope / "pwconv1", settings.width, settings.inner_width),
                    small_linear(scope / "pwconv2", settings.inner_width, settings.width),
                    scope.parameter("gamma", at::full({settings.width}, settings.scale))} {
  declare(scope, fmt::format("convnext {}", settings.width), depthwise_.timing());
}

Value ConvNext::forward(const Value& input, const LayerCall& call) const {
  const Tensor frames = depthwise_(input.tensor(), call).transpose(1, 2);
  return input.with(input.tensor() + feed_forward_(frames).transpose(1, 2));
}

OnnxValue ConvNext::to_onnx(const OnnxValue& input) const {
  const OnnxValue frames = depthwise_.to_onnx(input).permute({0, 2, 1});
  return input.op("Add", {feed_forward_.to_onnx(frames).permute({0, 2, 1})});
}

}  // namespace flowrun
