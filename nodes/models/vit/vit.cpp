#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "nodes/layers/attention.h"
#include "nodes/layers/layer_norm.h"
#include "nodes/layers/linear.h"
#include "nodes/layers/sync_batch_norm.h"
#include "nodes/models/option_specs.h"
#include "nodes/models/shaped_input.h"
#include "runtime/registry.h"

namespace flowrun::vit {
namespace {

Tensor xavier_weight(const Scope& scope, at::IntArrayRef shape, std::int64_t fan_out) {
  const double bound =
      std::sqrt(6.0 / static_cast<double>(c10::multiply_integers(shape.slice(1)) + fan_out));
  return scope.random("weight").uniform(shape, -bound, bound);
}

/// `fused` counts the layers whose outputs it yields side by side.
Linear make_linear(const Scope& scope, std::int64_t in, std::int64_t out, bool xavier,
                   bool bias = true, std::int64_t fused = 1) {
  return xavier ? Linear(scope, xavier_weight(scope, {out, in}, out / fused), bias)
                : Linear(scope, in, out, bias);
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

void check_vit(const Options& options, const std::vector<std::string>& /*wires*/,
               const ReportError& report_error) {
  for (const auto& [whole, part] : {std::pair("size", "patch"), {"width", "heads"}}) {
    if (options.integer(whole) % options.integer(part) == 0) continue;
    report_error(whole,
             fmt::format("{} = {} is no multiple of {} = {}", whole, options.integer(whole), part,
                         options.integer(part)),
             "change one of them");
  }
  if (options.integer("width") % 2 != 0) report_error("width", "the width must be even", "change it");
}

class Vit : public Model {
 public:
  static ModelSpec spec() {
    using enum OptionKind;
    const std::vector<PortSpec> inputs = {
        {"x", "[batch, 3, size, size]"},
        plain_input("t", "The time: one number, or one for each item")};
    const PortSpec feature{"h", "The class token after the last norm, [batch, width]"};
    return {
        .type = "vit",
        .help = "A vision transformer with a time token and a projector, as in rRCM.",
        .options =
            {shape_option("size", integer, "The side of the images", 256, between(1, 4096)),
             shape_option("patch", integer, "The side of a patch", 16),
             shape_option("width", integer, "Of the tokens", 768, between(2, 1 << 14)),
             shape_option("depth", integer, "Transformer blocks", 12, between(1, 256)),
             shape_option("heads", integer, "Attention heads", 12),
             shape_option("projector_width", integer, "Of the projector's hidden layers", 4096),
             shape_option("projection", integer, "Of its output", 256),
             {.name = "init",
              .kind = text,
              .help =
                  "How linear layers start: Xavier's way, that but for the projector, or PyTorch's",
              .default_value = "xavier",
              .choices = {"xavier", "xavier_encoder", "pytorch"}}},
        .methods =
            {{"forward", "Encodes and projects", inputs, {feature, {"z", "[batch, projection]"}}},
             {"encode",
              "Leaves the projector out",
              inputs,
              {feature, {"token", "The same before that norm"}}}},
        .check = check_vit,
        .collective = true};
  }

  Vit(const Options& options, const Random& random)
      : size_(options.integer("size")),
        norm_(Scope(*this, random) / "norm", options.integer("width")) {
    const Scope root(*this, random);
    const std::int64_t width = options.integer("width");
    const std::int64_t patch = options.integer("patch");
    const bool xavier = options.text("init") != "pytorch";
    add_patch_embedding(root / "patch_embed" / "proj", {width, 3, patch, patch}, xavier);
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
        projector_norms_.emplace_back(root / "projection_head" / ((3 * layer) + 1), hidden);
    }
  }

  void call(MethodCall& call) override {
    const Tensor x = shaped_input(call.ports, "x", {-1, 3, size_, size_});
    Tensor tokens =
        at::cat({class_token_.expand({x.size(0), 1, -1}),
                 time_token(per_item_input(call.ports, "t", x)), patches_of(x).to(at::kFloat)},
                1) +
        positions_;
    for (const Block& block : blocks_)
      tokens = block(tokens, &block == &blocks_.back() ? 1 : tokens.size(1));
    Tensor feature = norm_(tokens.squeeze(1));
    call.ports.out("h", feature);
    if (call.method == "encode") {
      call.ports.out("token", tokens.squeeze(1));
      return;
    }
    for (std::size_t layer = 0; layer < projector_norms_.size(); ++layer)
      feature = projector_norms_[layer](projector_[layer](feature), call.training).relu();
    call.ports.out("z", projector_.back()(feature));
  }

 private:
  void add_patch_embedding(const Scope& scope, at::IntArrayRef shape, bool xavier) {
    if (xavier) {
      patch_weight_ = scope.parameter("weight", xavier_weight(scope, shape, shape[0]));
      patch_bias_ = scope.parameter("bias", at::zeros({shape[0]}));
      return;
    }
    const ConvWeights drawn(scope, shape, shape[0], {});
    patch_weight_ = drawn.weight();
    patch_bias_ = drawn.bias();
  }

  /// A convolution whose stride is its kernel is one matrix product.
  [[nodiscard]] Tensor patches_of(const Tensor& x) const {
    const std::int64_t patch = patch_weight_.size(3);
    const std::int64_t across = size_ / patch;
    const Tensor pixels =
        x.reshape({-1, 3, across, patch, across, patch}).permute({0, 2, 4, 1, 3, 5});
    return at::linear(pixels.reshape({x.size(0), across * across, -1}), patch_weight_.flatten(1),
                      patch_bias_);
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
  Tensor patch_weight_;
  Tensor patch_bias_;
  Tensor class_token_;
  Tensor positions_;
  std::vector<Block> blocks_;
  std::vector<Linear> projector_;
  std::vector<SyncBatchNorm> projector_norms_;
};

const Register<Vit> vit_type;

}  // namespace
}  // namespace flowrun::vit
