#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "nodes/layers/attention.h"
#include "nodes/layers/batch_norm.h"
#include "nodes/layers/conv.h"
#include "nodes/layers/layer_norm.h"
#include "nodes/layers/linear.h"
#include "nodes/models/shaped_input.h"
#include "nodes/models/vit/spec.h"
#include "runtime/recompute.h"
#include "runtime/registry.h"

namespace flowrun::vit {
namespace {

ConvWeightSettings starting_weights(const Scope& scope, at::IntArrayRef shape, std::int64_t fan_out,
                                    bool xavier, bool bias) {
  if (!xavier) return {.bias = bias};
  const double bound =
      std::sqrt(6.0 / static_cast<double>(c10::multiply_integers(shape.slice(1)) + fan_out));
  return {.bias = bias,
          .zero_bias = true,
          .initial_weight = scope.random("weight").uniform(shape, -bound, bound)};
}

/// `fused` counts the layers whose outputs it yields side by side.
Linear make_linear(const Scope& scope, std::int64_t in, std::int64_t out, bool xavier,
                   bool bias = true, std::int64_t fused = 1) {
  return {scope, in, out, starting_weights(scope, {out, in}, out / fused, xavier, bias)};
}

Conv2d patch_embedding(const Scope& scope, const Options& options) {
  const std::int64_t width = options.integer("width");
  const std::int64_t patch = options.integer("patch");
  return {scope,
          {.in = 3,
           .out = width,
           .kernel = {patch, patch},
           .geometry = {.stride = {patch, patch}},
           .weights = starting_weights(scope, {width, 3, patch, patch}, width,
                                       options.text("init") != "pytorch", /*bias=*/true)}};
}

class Block {
 public:
  Block(const Scope& scope, std::int64_t width, std::int64_t heads, bool xavier)
      : heads_(heads),
        attention_norm_(scope / "norm1", width),
        to_heads_(make_linear(scope / "attn" / "qkv", width, 3 * width, xavier, /*bias=*/false, 3)),
        from_heads_(make_linear(scope / "attn" / "proj", width, width, xavier)),
        mlp_norm_(scope / "norm2", width),
        widen_(make_linear(scope / "mlp" / "fc1", width, 4 * width, xavier)),
        narrow_(make_linear(scope / "mlp" / "fc2", 4 * width, width, xavier)) {}

  /// Yields only the first `wanted` tokens, and does no work for the others.
  Tensor operator()(const Tensor& tokens, std::int64_t wanted) const {
    const std::vector<Tensor> parts = to_heads_(attention_norm_(tokens)).chunk(3, -1);
    const Tensor attended =
        tokens.narrow(1, 0, wanted) +
        from_heads_(attend(parts[0].narrow(1, 0, wanted), parts[1], parts[2], {.heads = heads_}));
    return attended + narrow_(at::gelu(widen_(mlp_norm_(attended))));
  }

 private:
  std::int64_t heads_;
  LayerNorm attention_norm_;
  Linear to_heads_;
  Linear from_heads_;
  LayerNorm mlp_norm_;
  Linear widen_;
  Linear narrow_;
};

class Vit : public Model {
 public:
  static ModelSpec spec() { return vit_spec(); }

  Vit(const Options& options, const Random& random)
      : size_(options.integer("size")),
        norm_(Scope(*this, random) / "norm", options.integer("width")),
        patches_(patch_embedding(Scope(*this, random) / "patch_embed" / "proj", options)) {
    const Scope root(*this, random);
    const std::int64_t width = options.integer("width");
    const std::int64_t patch = options.integer("patch");
    const bool xavier = options.text("init") != "pytorch";
    const std::int64_t tokens = 2 + ((size_ / patch) * (size_ / patch));
    class_token_ =
        root.parameter("cls_token", root.random("cls_token").normal({1, 1, width}) * 1e-6);
    positions_ =
        root.parameter("pos_embed", root.random("pos_embed").normal({1, tokens, width}) * 0.02);
    for (std::int64_t index = 0; index < options.integer("depth"); ++index)
      blocks_.emplace_back(root / "blocks" / index, width, options.integer("heads"), xavier);
    const std::int64_t hidden = options.integer("projector_width");
    const std::vector<std::int64_t> widths = {width, hidden, hidden, options.integer("projection")};
    for (std::int64_t layer = 0; layer < 3; ++layer) {
      projector_.push_back(make_linear(root / "projection_head" / (3 * layer), widths[layer],
                                       widths[layer + 1], options.text("init") == "xavier",
                                       /*bias=*/false));
      if (layer < 2)
        projector_norms_.emplace_back(root / "projection_head" / ((3 * layer) + 1), hidden,
                                      /*momentum=*/0.1, ModelTensor::Role::lasting_buffer);
    }
  }

  void call(MethodCall& call) override {
    const Tensor x = shaped_input(call.ports, "x", {-1, 3, size_, size_});
    Tensor tokens =
        at::cat({class_token_.expand({x.size(0), 1, -1}),
                 time_token(per_item_input(call.ports, "t", x)), patches_of(x).to(at::kFloat)},
                1) +
        positions_;
    for (const Block& block : blocks_) {
      const std::int64_t wanted = &block == &blocks_.back() ? 1 : tokens.size(1);
      tokens =
          run_block({tokens}, [&block, wanted](const auto& in) { return block(in[0], wanted); });
    }
    Tensor feature = norm_(tokens.squeeze(1));
    call.ports.out("h", feature);
    if (call.method == "encode") {
      call.ports.out("token", tokens.squeeze(1));
      return;
    }
    for (std::size_t layer = 0; layer < projector_norms_.size(); ++layer)
      feature = projector_norms_[layer](projector_[layer](feature).to(at::kFloat), call).relu();
    call.ports.out("z", projector_.back()(feature));
  }

 private:
  /// A convolution whose stride is its kernel is one matrix product.
  [[nodiscard]] Tensor patches_of(const Tensor& x) const {
    const Tensor weight = patches_.weights().weight();
    const std::int64_t patch = weight.size(3);
    const std::int64_t across = size_ / patch;
    const Tensor pixels =
        x.reshape({-1, 3, across, patch, across, patch}).permute({0, 2, 4, 1, 3, 5});
    return at::linear(pixels.reshape({x.size(0), across * across, -1}), weight.flatten(1),
                      patches_.weights().bias());
  }

  [[nodiscard]] Tensor time_token(const Tensor& t) const {
    const std::int64_t half = positions_.size(2) / 2;
    const Tensor frequencies =
        (at::arange(half, t.options().dtype(at::kFloat)) * -std::log(10'000) / half).exp();
    const Tensor angles = t.to(at::kFloat).view({-1, 1, 1}) * frequencies;
    return at::cat({angles.cos(), angles.sin()}, 2);
  }

  std::int64_t size_;
  LayerNorm norm_;
  Conv2d patches_;
  Tensor class_token_;
  Tensor positions_;
  std::vector<Block> blocks_;
  std::vector<Linear> projector_;
  std::vector<BatchNorm> projector_norms_;
};

const Register<Vit> vit_type;

}  // namespace
}  // namespace flowrun::vit
