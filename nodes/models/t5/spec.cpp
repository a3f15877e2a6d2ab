#include "nodes/models/t5/spec.h"

#include <fmt/format.h>

#include "nodes/models/option_specs.h"

namespace flowrun::t5 {

ModelSpec encoder_spec() {
  using enum OptionKind;
  OptionSpec feed_forward = shape_option("feed_forward", text, "The kind of MLP", "gated-gelu", {});
  feed_forward.choices = {"gated-gelu", "relu"};
  return {
      .type = "t5_encoder",
      .help =
          "The text encoder of T5 and Flan-T5. Its `weights` may be a Hugging Face model; a "
          "small one without them can be trained.",
      .options = {shape_option("vocabulary", integer, "Token ids that it knows", 32'128),
                  shape_option("width", integer, "The states are this wide", 1024),
                  shape_option("layers", integer, "Transformer layers", 24, between(1, 256)),
                  shape_option("heads", integer, "Attention heads", 16),
                  shape_option("head_width", integer, "Each attention head is this wide", 64),
                  shape_option("inner_width", integer, "The MLP is this wide", 2816), feed_forward,
                  shape_option("buckets", integer, "Relative positions fall into this many buckets",
                               32, between(4, 1024)),
                  shape_option("max_distance", integer,
                               "Positions that lie further apart look alike", 128),
                  shape_option("eps", number, "The norms add this to the mean square", 1e-6,
                               above(0))},
      .methods = {{.name = "forward",
                   .help = "Tokens to states",
                   .inputs = {plain_input("ids", "[batch, tokens], as `tokenize` yields them"),
                              plain_input("mask", "[batch, tokens]: 0 for padding")},
                   .outputs = per_item({{"states", "[batch, tokens, width]"}})}},
      .check = [](const Options& options, const auto& /*wires*/, const ReportError& report_error) {
        if (options.integer("max_distance") > options.integer("buckets") / 4) return;
        report_error("max_distance", "it must be above a quarter of the buckets", "raise it");
      }};
}

}  // namespace flowrun::t5
