#include "nodes/models/wav2vec2/network.h"

#include <ATen/ATen.h>

#include "nodes/layers/attention.h"
#include "nodes/layers/convolution.h"

namespace flowrun::wav2vec2 {
namespace {

constexpr double front_end_eps = 1e-5;

}  // namespace

FrontEnd::FrontEnd(const Scope& scope, const Options& options)
    : normalizes_over_time_(options.text("conv_norm") == "group"),
      projection_(scope / "feature_projection" / "projection",
                  options.integers("conv_widths").back(), options.integer("width")) {
  std::int64_t in = 1;
  for (const std::int64_t out : options.integers("conv_widths")) {
    const std::int64_t index = std::ssize(layers_);
    const Scope place = scope / "feature_extractor" / "conv_layers" / index;
    layers_.push_back({{place / "conv",
                        {out, in, options.integers("conv_kernels")[index]},
                        out,
                        {.bias = options.flag("conv_bias")}},
                       options.integers("conv_strides")[index]});
    if (index == 0 || !normalizes_over_time_)
      layers_.back().norm.emplace(place / "layer_norm", out, front_end_eps);
    in = out;
  }
  if (options.flag("projection_norm"))
    projection_norm_.emplace(scope / "feature_projection" / "layer_norm", in,
                             options.number("eps"));
}

Tensor FrontEnd::operator()(const Tensor& audio) const {
  Tensor frames = audio.transpose(1, 2);
  for (const auto& [weights, stride, norm] : layers_) {
    frames =
        convolve_1d(frames.transpose(1, 2), weights.weight(), weights.bias(), {.stride = stride})
            .transpose(1, 2);
    if (norm)
      frames = normalizes_over_time_ ? norm->over_time(frames) : norm->over_channels(frames);
    frames = at::gelu(frames);
  }
  return projection_(projection_norm_ ? projection_norm_->over_channels(frames) : frames);
}

Transformer::Transformer(const Scope& scope, const Options& options)
    : heads_(options.integer("heads")),
      position_groups_(options.integer("position_groups")),
      norm_first_(options.flag("norm_first")),
      norm_(scope / "layer_norm", options.integer("width"), options.number("eps")) {
  const std::int64_t width = options.integer("width");
  const std::int64_t inner = options.integer("inner_width");
  const double eps = options.number("eps");
  const Scope positions = scope / "pos_conv_embed" / "conv";
  const Tensor drawn = positions.random("weight").uniform(
      {width, width / position_groups_, options.integer("position_kernel")}, -0.02, 0.02);
  position_gain_ = positions.parameter("weight_g", at::norm_except_dim(drawn, 2, 2));
  position_direction_ = positions.parameter("weight_v", drawn);
  position_bias_ = positions.parameter("bias", at::zeros({width}));
  for (std::int64_t index = 0; index < options.integer("layers"); ++index) {
    const Scope layer = scope / "layers" / index;
    const auto attention = [&](const char* name) {
      return Linear(layer / "attention" / name, width, width);
    };
    layers_.push_back({attention("q_proj"),
                       attention("k_proj"),
                       attention("v_proj"),
                       attention("out_proj"),
                       Linear(layer / "feed_forward" / "intermediate_dense", width, inner),
                       Linear(layer / "feed_forward" / "output_dense", inner, width),
                       {layer / "layer_norm", width, eps},
                       {layer / "final_layer_norm", width, eps}});
  }
}

Tensor Transformer::operator()(const Tensor& frames, std::optional<std::int64_t> depth) const {
  Tensor state = frames + positions(frames);
  if (!norm_first_) state = norm_.over_channels(state);
  for (std::int64_t index = 0; index < depth.value_or(std::ssize(layers_)); ++index)
    state = through(layers_[index], state);
  return norm_first_ && !depth ? norm_.over_channels(state) : state;
}

Tensor Transformer::positions(const Tensor& frames) const {
  const std::int64_t kernel = position_direction_.size(2);
  return at::gelu(
             convolve_1d(frames.transpose(1, 2),
                         at::_weight_norm(position_direction_, position_gain_, 2), position_bias_,
                         {.padding = {kernel / 2, (kernel - 1) / 2}, .groups = position_groups_}))
      .transpose(1, 2);
}

Tensor Transformer::attended(const Layer& layer, const Tensor& frames) const {
  return layer.mix(
      attend(layer.query(frames), layer.key(frames), layer.value(frames), {.heads = heads_}));
}

Tensor Transformer::through(const Layer& layer, const Tensor& frames) const {
  const auto fed = [&](const Tensor& state) { return layer.narrow(at::gelu(layer.widen(state))); };
  if (norm_first_) {
    const Tensor state = frames + attended(layer, layer.attention_norm.over_channels(frames));
    return state + fed(layer.feed_norm.over_channels(state));
  }
  const Tensor state = layer.attention_norm.over_channels(frames + attended(layer, frames));
  return layer.feed_norm.over_channels(state + fed(state));
}

}  // namespace flowrun::wav2vec2
