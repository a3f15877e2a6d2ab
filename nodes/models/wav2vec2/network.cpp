#include "nodes/models/wav2vec2/network.h"

#include <ATen/ATen.h>

#include "runtime/recompute.h"

namespace flowrun::wav2vec2 {
namespace {

constexpr double front_end_eps = 1e-5;

Conv1d position_convolution(const Scope& scope, const Options& options) {
  const std::int64_t width = options.integer("width");
  const std::int64_t groups = options.integer("position_groups");
  const std::int64_t kernel = options.integer("position_kernel");
  const Tensor drawn = scope.random("weight").uniform({width, width / groups, kernel}, -0.02, 0.02);
  return {scope,
          {.in = width,
           .out = width,
           .kernel = kernel,
           .groups = groups,
           .padding = same_padding(kernel),
           .weights = {
               .weight_norm = true, .norm_axis = 2, .zero_bias = true, .initial_weight = drawn}}};
}

}  // namespace

Tensor first_places(const Tensor& counts, std::int64_t size) {
  return (at::arange(size, counts.options()) < counts.unsqueeze(1)).unsqueeze(2);
}

FrontEnd::FrontEnd(const Scope& scope, const Options& options)
    : normalizes_over_time_(options.text("conv_norm") == "group"),
      projection_(scope / "feature_projection" / "projection",
                  options.integers("conv_widths").back(), options.integer("width")) {
  std::int64_t in = 1;
  for (const std::int64_t out : options.integers("conv_widths")) {
    const std::int64_t index = std::ssize(stages_);
    const Scope place = scope / "feature_extractor" / "conv_layers" / index;
    stages_.push_back({Conv1d(place / "conv", {.in = in,
                                               .out = out,
                                               .kernel = options.integers("conv_kernels")[index],
                                               .stride = options.integers("conv_strides")[index],
                                               .weights = {.bias = options.flag("conv_bias")}})});
    if (index == 0 || !normalizes_over_time_)
      stages_.back().norm.emplace(place / "layer_norm", out, front_end_eps);
    in = out;
  }
  if (options.flag("projection_norm"))
    projection_norm_.emplace(scope / "feature_projection" / "layer_norm", in,
                             options.number("eps"));
}

Tensor FrontEnd::operator()(const Tensor& audio, const Tensor& samples) const {
  Tensor frames = audio.transpose(1, 2);
  for (const auto& [conv, norm] : stages_) {
    frames = conv.over_frames(frames);
    if (norm && normalizes_over_time_) {
      // Only the first stage has such a norm.
      const Timing& first = conv.timing();
      const auto counts = [&] {
        return (samples - std::llround(first.future)).floor_divide(first.stride);
      };
      frames = norm->over_time(
          frames, samples.defined() ? first_places(counts(), frames.size(1)) : Tensor());
    } else if (norm) {
      frames = (*norm)(frames);
    }
    frames = at::gelu(frames);
  }
  return projection_(projection_norm_ ? (*projection_norm_)(frames) : frames);
}

Timing FrontEnd::timing() const {
  Timing timing;
  for (const Stage& stage : stages_) timing = timing.then(stage.conv.timing());
  return timing;
}

Transformer::Transformer(const Scope& scope, const Options& options)
    : heads_(options.integer("heads")),
      norm_first_(options.flag("norm_first")),
      norm_(scope / "layer_norm", options.integer("width"), options.number("eps")),
      positions_(position_convolution(scope / "pos_conv_embed" / "conv", options)) {
  const std::int64_t width = options.integer("width");
  const std::int64_t inner = options.integer("inner_width");
  const double eps = options.number("eps");
  for (std::int64_t index = 0; index < options.integer("layers"); ++index) {
    const Scope block = scope / "layers" / index;
    const auto projection = [&](const char* name) {
      return Linear(block / "attention" / name, width, width);
    };
    blocks_.push_back(
        {{projection("q_proj"), projection("k_proj"), projection("v_proj"), projection("out_proj")},
         Linear(block / "feed_forward" / "intermediate_dense", width, inner),
         Linear(block / "feed_forward" / "output_dense", inner, width),
         LayerNorm(block / "layer_norm", width, eps),
         LayerNorm(block / "final_layer_norm", width, eps)});
  }
}

Tensor Transformer::operator()(const Tensor& frames, std::optional<std::int64_t> depth,
                               const Tensor& valid) const {
  Tensor state =
      frames + at::gelu(positions_.over_frames(valid.defined() ? frames * valid : frames));
  const Tensor mask = valid.defined() ? valid.view({valid.size(0), 1, 1, -1}) : Tensor();
  if (!norm_first_) state = norm_(state);
  for (std::int64_t index = 0; index < depth.value_or(std::ssize(blocks_)); ++index)
    state = run_block({state, mask}, [this, index](const auto& in) {
      return through(blocks_[index], in[0], in[1]);
    });
  return norm_first_ && !depth ? norm_(state) : state;
}

Tensor Transformer::through(const Block& block, const Tensor& frames, const Tensor& mask) const {
  const auto attended = [&](const Tensor& state) {
    return block.attention(state, {.heads = heads_, .bias = mask});
  };
  const auto fed = [&](const Tensor& state) { return block.narrow(at::gelu(block.widen(state))); };
  if (norm_first_) {
    const Tensor state = frames + attended(block.attention_norm(frames));
    return state + fed(block.feed_norm(state));
  }
  const Tensor state = block.attention_norm(frames + attended(frames));
  return block.feed_norm(state + fed(state));
}

}  // namespace flowrun::wav2vec2
