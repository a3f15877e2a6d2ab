#include "nodes/layers/attention.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "nodes/layers/layer_parts.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class AttentionLayer : public Layer {
 public:
  static LayerSpec spec() {
    return {"attention",
            "Self-attention over the frames of [batch, frames, channels]",
            {in_option(),
             {"heads", OptionKind::integer, "They share the channels equally", 1, between(1, 1024)},
             {"causal", OptionKind::flag, "A frame sees none after it", false}},
            [](const Options& options, const auto& /*wires*/, const ReportError& report_error) {
              if (options.integer("in") % options.integer("heads") == 0) return;
              report_error("heads",
                           fmt::format("heads = {} does not divide in = {}",
                                       options.integer("heads"), options.integer("in")),
                           "take a divisor");
            }};
  }

  AttentionLayer(const Options& options, const Scope& scope)
      : settings_{.heads = options.integer("heads"), .causal = options.flag("causal")},
        attention_{projection(options, scope / "query"), projection(options, scope / "key"),
                   projection(options, scope / "value"), projection(options, scope / "output")} {
    declare(scope, fmt::format("attention {}", options.integer("in")));
  }

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& /*call*/) const override {
    const Tensor tokens = input.tensor();
    expect_window_axes(tokens, 1);
    AttentionSettings settings = settings_;
    const Lengths lengths = lengths_unless_along(input, -1);
    // Padding comes last, where causal attention cannot see it.
    if (lengths && !settings.causal)
      settings.bias = lengths.mask(tokens).transpose(1, 2).unsqueeze(1);
    return Value(attention_(tokens, settings)).with_lengths(lengths);
  }

 private:
  static Linear projection(const Options& options, const Scope& scope) {
    return {scope, options.integer("in"), options.integer("in")};
  }

  AttentionSettings settings_;
  SelfAttention attention_;
};

const Register<AttentionLayer> attention_type;

}  // namespace

Tensor attend(const Tensor& queries, const Tensor& keys, const Tensor& values,
              const AttentionSettings& settings) {
  const auto by_head = [&](const Tensor& tokens) {
    return tokens.unflatten(2, {settings.heads, -1}).transpose(1, 2);
  };
  const auto bias = settings.bias.defined() ? std::optional(settings.bias) : std::nullopt;
  return at::scaled_dot_product_attention(by_head(queries), by_head(keys), by_head(values), bias,
                                          /*dropout_p=*/0, settings.causal, settings.scale)
      .transpose(1, 2)
      .flatten(2);
}

}  // namespace flowrun
