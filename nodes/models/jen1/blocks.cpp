#include "nodes/models/jen1/blocks.h"

#include <ATen/ATen.h>

#include "nodes/layers/attention.h"
#include "runtime/recompute.h"

namespace flowrun::jen1 {
namespace {

Tensor normalized(const GroupNorm& norm, const Tensor& signal, bool causal) {
  return causal ? norm.causal(signal) : norm(signal);
}

}  // namespace

Upsample::Upsample(const Scope& scope, std::int64_t in, std::int64_t out, std::int64_t factor)
    : factor_(factor) {
  if (factor == 1) {
    plain_.emplace(scope, Conv1dSettings{.in = in, .out = out, .kernel = 3});
  } else {
    transposed_.emplace(scope, ConvTranspose1dSettings{
                                   .in = in, .out = out, .kernel = 2 * factor, .stride = factor});
  }
}

Tensor Upsample::operator()(const Tensor& signal, bool causal) const {
  if (!transposed_) return plain_.value().same(signal, causal);
  const std::int64_t left = causal ? 0 : (factor_ + 1) / 2;
  return transposed_->cut_to(signal, {left, factor_ - left});
}

ResBlock::ResBlock(const Scope& scope, std::int64_t in, std::int64_t out, std::int64_t groups,
                   std::int64_t time_width)
    : norm1_(scope / "block1" / "groupnorm", groups, in),
      conv1_(scope / "block1" / "project" / "conv", {.in = in, .out = out, .kernel = 3}),
      norm2_(scope / "block2" / "groupnorm", groups, out),
      conv2_(scope / "block2" / "project" / "conv", {.in = out, .out = out, .kernel = 3}),
      to_scale_shift_(scope / "to_scale_shift" / "to_scale_shift" / 1, time_width, 2 * out) {
  if (in != out) shortcut_.emplace(scope / "to_out" / "conv", Conv1dSettings{.in = in, .out = out});
}

Tensor ResBlock::operator()(const Tensor& signal, const Guide& guide) const {
  return run_block({signal, guide.time}, [this, causal = guide.causal](const auto& in) {
    return forward(in[0], in[1], causal);
  });
}

Tensor ResBlock::forward(const Tensor& signal, const Tensor& time, bool causal) const {
  const Tensor hidden = conv1_.same(at::silu(normalized(norm1_, signal, causal)), causal);
  const std::vector<Tensor> scale_shift = to_scale_shift_(time).unsqueeze(-1).chunk(2, 1);
  const Tensor timed = normalized(norm2_, hidden, causal) * (scale_shift[0] + 1) + scale_shift[1];
  return conv2_.same(at::silu(timed), causal, shortcut_ ? (*shortcut_)(signal) : signal);
}

Transformer::Attention::Attention(const Scope& scope, std::int64_t width, std::int64_t source_width)
    : norm(scope / "norm", width),
      source_norm(scope / "norm_context", source_width),
      to_query(scope / "to_q", width, width, {.bias = false}),
      to_key_value(scope / "to_kv", source_width, 2 * width, {.bias = false}),
      to_out(scope / "attention" / "to_out", width, width) {}

Transformer::Transformer(const Scope& scope, std::int64_t width, std::int64_t depth,
                         const TransformerSettings& settings)
    : heads_(settings.heads),
      norm_(scope / "group_norm", TransformerSettings::groups, width, 1e-6),
      conv_(scope / "conv1d" / "conv", {.in = width, .out = width}) {
  const std::int64_t inner = width * settings.feed_forward;
  for (std::int64_t index = 0; index < depth; ++index) {
    const Scope layer = scope / "blocks" / index;
    blocks_.push_back({{layer / "attention", width, width},
                       {layer / "cross_attention", width, settings.text_width},
                       {layer / "feed_forward" / 0, width, inner},
                       {layer / "feed_forward" / 2, inner, width}});
  }
}

Tensor Transformer::operator()(const Tensor& signal, const Guide& guide) const {
  return run_block(
      {signal, guide.tokens, guide.token_mask}, [this, causal = guide.causal](const auto& in) {
        return forward(in[0], {.tokens = in[1], .token_mask = in[2], .causal = causal});
      });
}

Tensor Transformer::forward(const Tensor& signal, const Guide& guide) const {
  Tensor frames = conv_(normalized(norm_, signal, guide.causal)).transpose(1, 2);
  for (const Block& layer : blocks_) {
    frames = frames + attended(layer.self, frames, frames, {}, guide.causal);
    frames =
        frames + attended(layer.cross, frames, guide.tokens, guide.token_mask, /*causal=*/false);
    frames = frames + layer.narrow(at::gelu(layer.widen(frames)));
  }
  return conv_(frames.transpose(1, 2));
}

Tensor Transformer::attended(const Attention& attention, const Tensor& frames, const Tensor& source,
                             const Tensor& mask, bool causal) const {
  Tensor both = attention.to_key_value(attention.source_norm(source));
  // Padding keeps a score of zero, and with it its share of the softmax.
  if (mask.defined()) both = both * mask.to(both.dtype());
  const std::vector<Tensor> key_value = both.chunk(2, -1);
  return attention.to_out(attend(attention.to_query(attention.norm(frames)), key_value[0],
                                 key_value[1], {.heads = heads_, .causal = causal}));
}

}  // namespace flowrun::jen1
