#include "nodes/layers/rotary_transformer.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "nodes/layers/layer_parts.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

SelfAttention plain_projections(const Scope& scope, std::int64_t width) {
  const auto named = [&](const char* name) {
    return Linear(scope / name, width, width, {.bias = false});
  };
  return {named("q_proj"), named("k_proj"), named("v_proj"), named("o_proj")};
}

Tensor branch_scale(const Scope& scope, const RotaryTransformer::Settings& settings) {
  return scope.parameter("scale", at::full({settings.attention.width}, settings.scale));
}

const Register<RotaryTransformer> rotary_transformer_type;

}  // namespace

LayerSpec RotaryTransformer::spec() {
  return {
      "rotary_transformer",
      "A causal transformer block on [batch, channels, frames], with rotary positions and a "
      "sliding window",
      {in_option(),
       {"heads", OptionKind::integer, "The heads share the channels equally", 1, between(1, 1024)},
       {"inner_width",
        OptionKind::integer,
        "The width of its feed-forward layer",
        {},
        between(1, 1'000'000)},
       {"window", OptionKind::integer, "The frames that each one sees, its own included", 250,
        between(1, 65536)},
       {"scale", OptionKind::number, "The learned scales of its two branches start at this", 0.01}},
      [](const Options& options, const auto& /*wires*/, const ReportError& report_error) {
        check_heads(options, options.integer("in"), report_error);
      }};
}

void RotaryTransformer::check_heads(const Options& options, std::int64_t width,
                                    const ReportError& report_error) {
  if (width % (2 * options.integer("heads")) == 0) return;
  report_error("heads",
               fmt::format("{} heads cannot each have an even share of {} channels",
                           options.integer("heads"), width),
               "take a divisor of half the channels");
}

RotaryTransformer::RotaryTransformer(const Options& options, const Scope& scope)
    : RotaryTransformer(
          scope, {{options.integer("in"), options.integer("heads"), options.integer("window")},
                  options.integer("inner_width"),
                  options.number("scale")}) {}

RotaryTransformer::RotaryTransformer(const Scope& scope, const Settings& settings)
    : attention_(settings.attention),
      norm_(scope / "input_layernorm", attention_.width, settings.eps),
      projections_(plain_projections(scope / "self_attn", attention_.width)),
      scale_(branch_scale(scope / "self_attn_layer_scale", settings)),
      feed_forward_{
          LayerNorm(scope / "post_attention_layernorm", attention_.width, settings.eps),
          Linear(scope / "mlp" / "fc1", attention_.width, settings.inner_width, {.bias = false}),
          Linear(scope / "mlp" / "fc2", settings.inner_width, attention_.width, {.bias = false}),
          branch_scale(scope / "mlp_layer_scale", settings)} {
  // It counts as recurrent, so that a stream keeps its keys and need not compute them again.
  declare(scope,
          fmt::format("rotary_transformer {}, window {}", attention_.width, attention_.window),
          {.past = Timing::unbounded, .mirrors = false});
}

Tensor RotaryTransformer::transform(const Tensor& input, const LayerCall& call) const {
  expect_window_axes(input, 1);
  expect_width(input, 1, attention_.width);
  const Tensor frames = input.transpose(1, 2);
  const Tensor normalized = norm_(frames);
  const auto projected = [&](const Linear& layer) {
    return attention_.by_head(layer.row_by_row(normalized));
  };
  const bool goes_on = call.stream != nullptr && state(call, "position").defined();
  const std::int64_t position = goes_on ? state(call, "position").item().toLong() : 0;
  const Tensor queries = attention_.rotated(projected(projections_.query), position);
  Tensor keys = attention_.rotated(projected(projections_.key), position);
  Tensor values = projected(projections_.value);
  if (goes_on) {
    keys = at::cat({state(call, "keys"), keys}, 2);
    values = at::cat({state(call, "values"), values}, 2);
  }
  if (call.stream != nullptr) {
    state(call, "keys") = keys.slice(2, -attention_.window);
    state(call, "values") = values.slice(2, -attention_.window);
    state(call, "position") = at::scalar_tensor(position + frames.size(1), at::kLong);
  }
  const Tensor attended =
      frames + projections_.output.row_by_row(attention_(queries, keys, values)) * scale_;
  return (attended + feed_forward_(attended)).transpose(1, 2);
}

Value RotaryTransformer::forward(const Value& input, const LayerCall& call) const {
  return input.with(transform(input.tensor(), call));
}

Tensor RotaryTransformer::forward_piece(const Tensor& piece, const LayerCall& call) const {
  return piece.defined() && piece.size(-1) > 0 ? transform(piece, call) : Tensor();
}

OnnxValue RotaryTransformer::to_onnx(const OnnxValue& input) const {
  if (input.graph().keeps_state()) return Layer::to_onnx(input);
  const OnnxValue frames = input.permute({0, 2, 1});
  const OnnxValue normalized = norm_.to_onnx(frames);
  const OnnxValue queries = projections_.query.to_onnx(normalized);
  const OnnxValue keys = projections_.key.to_onnx(normalized);
  const OnnxValue heard = attention_.to_onnx(queries, keys, projections_.value.to_onnx(normalized));
  const OnnxValue attended =
      projections_.output.to_onnx(heard).op("Mul", {scale_}).op("Add", {frames});
  return feed_forward_.to_onnx(attended).op("Add", {attended}).permute({0, 2, 1});
}

}  // namespace flowrun
