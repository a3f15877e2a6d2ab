#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "nodes/layers/attention.h"
#include "nodes/models/option_specs.h"
#include "nodes/models/shaped_input.h"
#include "runtime/registry.h"
#include "runtime/transfer.h"

// The encoder of T5 and Flan-T5, without dropout, under transformers' names.
namespace flowrun::t5 {
namespace {

Tensor drawn_weight(const Scope& scope, at::IntArrayRef shape, double deviation) {
  return scope.parameter("weight", scope.random("weight").normal(shape) * deviation);
}

Tensor projection(const Scope& scope, std::int64_t in, std::int64_t out, double gain = 1) {
  return drawn_weight(scope, {out, in}, gain / std::sqrt(in));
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
  static ModelSpec spec() {
    using enum OptionKind;
    OptionSpec feed_forward =
        shape_option("feed_forward", text, "The kind of MLP", "gated-gelu", {});
    feed_forward.choices = {"gated-gelu", "relu"};
    return {
        .type = "t5_encoder",
        .help =
            "The text encoder of T5 and Flan-T5. Its `weights` may be a Hugging Face model; a "
            "small one without them can be trained.",
        .options = {shape_option("vocabulary", integer, "Token ids that it knows", 32'128),
                    shape_option("width", integer, "Of the states", 1024),
                    shape_option("layers", integer, "Transformer layers", 24, between(1, 256)),
                    shape_option("heads", integer, "Attention heads", 16),
                    shape_option("head_width", integer, "Of one head", 64),
                    shape_option("inner_width", integer, "Of the MLP", 2816), feed_forward,
                    shape_option("buckets", integer, "Of relative positions", 32, between(4, 1024)),
                    shape_option("max_distance", integer, "Beyond which positions look alike", 128),
                    shape_option("eps", number, "Of the norms", 1e-6, above(0))},
        .methods = {{.name = "forward",
                     .help = "Tokens to states",
                     .inputs = {plain_input("ids", "[batch, tokens], as `tokenize` yields them"),
                                plain_input("mask", "[batch, tokens]: 0 for padding")},
                     .outputs = {{"states", "[batch, tokens, width]"}}}},
        .check = [](const Options& options, const auto& /*wires*/, const ReportError& report_error) {
          if (options.integer("max_distance") > options.integer("buckets") / 4) return;
          report_error("max_distance", "it must be above a quarter of the buckets", "raise it");
        }};
  }

  Encoder(const Options& options, const Random& random)
      : heads_(options.integer("heads")),
        max_distance_(options.integer("max_distance")),
        eps_(options.number("eps")) {
    const Scope root(*this, random);
    const std::int64_t width = options.integer("width");
    embedding_ = drawn_weight(root / "shared", {options.integer("vocabulary"), width}, 1);
    const Scope blocks = root / "encoder" / "block";
    position_bias_ =
        drawn_weight(blocks / 0 / "layer" / 0 / "SelfAttention" / "relative_attention_bias",
                     {options.integer("buckets"), heads_}, 1 / std::sqrt(width));
    for (std::int64_t index = 0; index < options.integer("layers"); ++index)
      layers_.emplace_back(blocks / index / "layer", options);
    final_norm_ = (root / "encoder" / "final_layer_norm").parameter("weight", at::ones({width}));
  }

  void call(MethodCall& call) override {
    const Tensor ids = shaped_input(call.ports, "ids", {-1, -1}).to(at::kLong);
    const Tensor mask = shaped_input(call.ports, "mask", ids.sizes());
    if (ids.is_cpu() && ids.max().item<std::int64_t>() >= embedding_.size(0)) {
      throw InputError(fmt::format("it knows {} tokens, but got the id {}; use its own vocabulary",
                                   embedding_.size(0), ids.max().item<std::int64_t>()));
    }
    const AttentionSettings attention{.heads = heads_, .bias = score_bias(mask), .scale = 1};
    Tensor states = at::embedding(embedding_, ids);
    for (const Layer& layer : layers_) {
      const Tensor seen = normalized(states, layer.attention_norm);
      states =
          states + at::linear(attend(at::linear(seen, layer.query), at::linear(seen, layer.key),
                                     at::linear(seen, layer.value), attention),
                              layer.mix);
      const Tensor fed = normalized(states, layer.feed_norm);
      const Tensor wide = at::linear(fed, layer.widen);
      states = states + at::linear(layer.gate.defined()
                                       ? at::gelu(at::linear(fed, layer.gate), "tanh") * wide
                                       : wide.relu(),
                                   layer.narrow);
    }
    call.ports.out("states", normalized(states, final_norm_));
  }

 private:
  struct Layer {
    Layer(const Scope& scope, const Options& options) {
      const std::int64_t width = options.integer("width");
      const std::int64_t inner = options.integer("inner_width");
      const std::int64_t all_heads = options.integer("heads") * options.integer("head_width");
      const Scope attention = scope / 0 / "SelfAttention";
      const Scope mlp = scope / 1 / "DenseReluDense";
      const bool gated = options.text("feed_forward") != "relu";
      attention_norm = (scope / 0 / "layer_norm").parameter("weight", at::ones({width}));
      // The scores are not scaled, so the queries start small instead.
      query = projection(attention / "q", width, all_heads,
                         1 / std::sqrt(options.number("head_width")));
      key = projection(attention / "k", width, all_heads);
      value = projection(attention / "v", width, all_heads);
      mix = projection(attention / "o", all_heads, width);
      feed_norm = (scope / 1 / "layer_norm").parameter("weight", at::ones({width}));
      if (gated) gate = projection(mlp / "wi_0", width, inner);
      widen = projection(mlp / (gated ? "wi_1" : "wi"), width, inner);
      narrow = projection(mlp / "wo", inner, width);
    }

    Tensor attention_norm, query, key, value, mix, feed_norm, gate, widen, narrow;
  };

  [[nodiscard]] Tensor normalized(const Tensor& states, const Tensor& weight) const {
    return weight * (states * (states.square().mean(-1, /*keepdim=*/true) + eps_).rsqrt());
  }

  [[nodiscard]] Tensor score_bias(const Tensor& mask) const {
    const std::int64_t length = mask.size(1);
    std::vector<std::int64_t> buckets;
    for (std::int64_t query = 0; query < length; ++query) {
      for (std::int64_t key = 0; key < length; ++key)
        buckets.push_back(bucket_of(key - query, position_bias_.size(0), max_distance_));
    }
    const Tensor table = to_device(at::tensor(buckets).view({length, length}), mask.device());
    const Tensor bias = at::embedding(position_bias_, table).permute({2, 0, 1}).unsqueeze(0);
    // Low enough for the softmax, and still finite in 16 bits.
    constexpr double hidden = -60'000;
    return at::where(mask.to(at::kBool).view({-1, 1, 1, length}), bias, hidden).contiguous();
  }

  std::int64_t heads_;
  std::int64_t max_distance_;
  double eps_;
  Tensor embedding_;
  Tensor position_bias_;
  std::vector<Layer> layers_;
  Tensor final_norm_;
};

const Register<Encoder> encoder_type;

}  // namespace
}  // namespace flowrun::t5
