#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "nodes/layers/attention.h"
#include "nodes/layers/layer_norm.h"
#include "nodes/models/shaped_input.h"
#include "nodes/models/t5/spec.h"
#include "runtime/recompute.h"
#include "runtime/registry.h"
#include "runtime/transfer.h"

// The encoder of T5 and Flan-T5, without dropout, under transformers' names.
namespace flowrun::t5 {
namespace {

Linear projection(const Scope& scope, std::int64_t in, std::int64_t out, double gain = 1) {
  return {scope,
          in,
          out,
          {.bias = false,
           .initial_weight = scope.random("weight").normal({out, in}) * (gain / std::sqrt(in))}};
}

SelfAttention self_attention(const Scope& scope, const Options& options) {
  const std::int64_t width = options.integer("width");
  const std::int64_t all_heads = options.integer("heads") * options.integer("head_width");
  // The scores are not scaled, so the queries start small instead.
  return {.query = projection(scope / "q", width, all_heads,
                              1 / std::sqrt(options.number("head_width"))),
          .key = projection(scope / "k", width, all_heads),
          .value = projection(scope / "v", width, all_heads),
          .output = projection(scope / "o", all_heads, width)};
}

class FeedForward {
 public:
  FeedForward(const Scope& scope, std::int64_t width, std::int64_t inner, bool gated)
      : gate_(gated ? std::optional(projection(scope / "wi_0", width, inner)) : std::nullopt),
        widen_(projection(scope / (gated ? "wi_1" : "wi"), width, inner)),
        narrow_(projection(scope / "wo", inner, width)) {}

  Tensor operator()(const Tensor& states) const {
    const Tensor wide = widen_(states);
    return narrow_(gate_ ? at::gelu((*gate_)(states), "tanh") * wide : wide.relu());
  }

 private:
  std::optional<Linear> gate_;
  Linear widen_;
  Linear narrow_;
};

class Block {
 public:
  Block(const Scope& scope, const Options& options)
      : attention_norm_(scope / 0 / "layer_norm", options.integer("width"), options.number("eps")),
        attention_(self_attention(scope / 0 / "SelfAttention", options)),
        feed_norm_(scope / 1 / "layer_norm", options.integer("width"), options.number("eps")),
        feed_forward_(scope / 1 / "DenseReluDense", options.integer("width"),
                      options.integer("inner_width"), options.text("feed_forward") != "relu") {}

  Tensor operator()(const Tensor& states, const AttentionSettings& settings) const {
    const Tensor attended = states + attention_(attention_norm_(states), settings);
    return attended + feed_forward_(feed_norm_(attended));
  }

 private:
  RmsNorm attention_norm_;
  SelfAttention attention_;
  RmsNorm feed_norm_;
  FeedForward feed_forward_;
};

std::vector<Block> encoder_blocks(const Scope& scope, const Options& options) {
  std::vector<Block> blocks;
  while (std::ssize(blocks) < options.integer("layers"))
    blocks.emplace_back(scope / std::ssize(blocks) / "layer", options);
  return blocks;
}

/// Near distances have a bucket each, and far ones share them on a logarithmic scale. Half of the
/// buckets look ahead.
std::int64_t bucket_of(std::int64_t offset, std::int64_t buckets, std::int64_t max_distance) {
  const std::int64_t half = buckets / 2;
  const std::int64_t exact = half / 2;
  std::int64_t bucket = std::abs(offset);
  if (bucket >= exact) {
    // In float32, as transformers rounds it.
    const float place = std::log(static_cast<float>(bucket) / static_cast<float>(exact)) /
                        static_cast<float>(std::log(static_cast<double>(max_distance) /
                                                    static_cast<double>(exact)));
    bucket = std::min(half - 1,
                      exact + static_cast<std::int64_t>(place * static_cast<float>(half - exact)));
  }
  return bucket + (offset > 0 ? half : 0);
}

class Encoder : public Model {
 public:
  static ModelSpec spec() { return encoder_spec(); }

  Encoder(const Options& options, const Random& random)
      : root_(*this, random),
        heads_(options.integer("heads")),
        max_distance_(options.integer("max_distance")),
        embedding_(root_ / "shared", options.integer("vocabulary"), options.integer("width")),
        position_bias_(root_ / "encoder" / "block" / 0 / "layer" / 0 / "SelfAttention" /
                           "relative_attention_bias",
                       options.integer("buckets"), heads_, 1 / std::sqrt(options.integer("width"))),
        blocks_(encoder_blocks(root_ / "encoder" / "block", options)),
        final_norm_(root_ / "encoder" / "final_layer_norm", options.integer("width"),
                    options.number("eps")) {}

  void call(MethodCall& call) override {
    const Tensor ids = shaped_input(call.ports, "ids", {-1, -1}).to(at::kLong);
    const Tensor mask = shaped_input(call.ports, "mask", ids.sizes());
    if (ids.is_cpu() && ids.max().item<std::int64_t>() >= embedding_.table().size(0)) {
      throw InputError(fmt::format("it knows {} tokens, but got the id {}; use its own vocabulary",
                                   embedding_.table().size(0), ids.max().item<std::int64_t>()));
    }
    const Tensor bias = score_bias(mask);
    Tensor states = embedding_(ids);
    for (const Block& block : blocks_) {
      states = run_block({states, bias}, [this, &block](const auto& in) {
        return block(in[0], {.heads = heads_, .bias = in[1], .scale = 1});
      });
    }
    call.ports.out("states", final_norm_(states));
  }

 private:
  [[nodiscard]] Tensor score_bias(const Tensor& mask) const {
    const std::int64_t length = mask.size(1);
    std::vector<std::int64_t> buckets;
    for (std::int64_t query = 0; query < length; ++query) {
      for (std::int64_t key = 0; key < length; ++key)
        buckets.push_back(bucket_of(key - query, position_bias_.table().size(0), max_distance_));
    }
    const Tensor table = to_device(at::tensor(buckets).view({length, length}), mask.device());
    const Tensor bias = position_bias_(table).permute({2, 0, 1}).unsqueeze(0);
    // Low enough for the softmax, and still finite in 16 bits.
    constexpr double hidden = -60'000;
    return at::where(mask.to(at::kBool).view({-1, 1, 1, length}), bias, hidden).contiguous();
  }

  Scope root_;
  std::int64_t heads_;
  std::int64_t max_distance_;
  Embedding embedding_;
  Embedding position_bias_;
  std::vector<Block> blocks_;
  RmsNorm final_norm_;
};

const Register<Encoder> encoder_type;

}  // namespace
}  // namespace flowrun::t5
