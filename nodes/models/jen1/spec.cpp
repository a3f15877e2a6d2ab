#include "nodes/models/jen1/spec.h"

#include <fmt/format.h>

#include "nodes/models/jen1/blocks.h"
#include "nodes/models/option_specs.h"

namespace flowrun::jen1 {
namespace {

void check_unet(const Options& options, const std::vector<std::string>& /*wires*/,
                const ReportError& report_error) {
  const std::vector<std::int64_t> multipliers = options.integers("multipliers");
  const std::vector<std::int64_t> attentions = options.integers("attentions");
  const std::int64_t levels = std::ssize(multipliers) - 1;
  bool even = levels >= 1;
  if (!even) report_error("multipliers", "the U-Net has no level", "give at least two multipliers");
  for (const char* list : {"factors", "blocks", "attentions"}) {
    const std::int64_t size = std::ssize(options.integers(list));
    if (size == levels || levels < 1) continue;
    even = false;
    report_error(
        list,
        fmt::format("{} has {} entries, but the multipliers make {} levels", list, size, levels),
        "give one entry for each level, and one multiplier more");
  }
  const auto expect_multiple = [&](std::int64_t width, std::int64_t of, const char* why) {
    if (!even || width % of == 0) return;
    even = false;
    report_error("width", fmt::format("a width of {} does not divide into {} {}", width, of, why),
                 "change width or multipliers");
  };
  expect_multiple(options.integer("width"), 2, "halves");
  for (std::int64_t level = 0; even && level < levels; ++level) {
    const std::int64_t width = options.integer("width") * multipliers[level + 1];
    expect_multiple(width, options.integer("groups"), "groups");
    if (attentions[level] == 0) continue;
    expect_multiple(width, TransformerSettings::groups, "groups, which attention needs");
    expect_multiple(width, options.integer("heads"), "heads");
  }
}

}  // namespace

ModelSpec unet_spec() {
  using enum OptionKind;
  using List = Literal::List;
  return {
      .type = "jen1_unet",
      .help = "JEN-1's 1-D U-Net, which attends to text and runs bidirectionally or causally.",
      .options = {shape_option("latent", integer, "Channels of its input and output", 128),
                  shape_option("context", integer, "Channels of the context", 129,
                               between(0, 1 << 20)),
                  shape_option("width", integer, "The base width", 128, between(2, 1 << 14)),
                  shape_option("multipliers", integers,
                               "These multiply the width: at the top, and then in each level",
                               List{1, 1, 1, 2, 2, 4, 4, 4, 8, 8}, between(1, 256)),
                  shape_option("factors", integers, "Each level shortens the signal by its factor",
                               List{1, 4, 4, 4, 2, 2, 2, 2, 2}, between(1, 64)),
                  shape_option("blocks", integers, "Residual blocks in each level",
                               List{1, 3, 3, 3, 3, 3, 3, 3, 1}, between(1, 64)),
                  shape_option("attentions", integers, "Transformer layers in each level",
                               List{0, 0, 0, 1, 1, 1, 1, 1, 1}, between(0, 64)),
                  shape_option("groups", integer,
                               "The residual blocks' norms have this many groups", 8),
                  shape_option("heads", integer, "Attention heads", 8),
                  shape_option("feed_forward", integer, "A transformer's MLP widens by this factor",
                               1, between(1, 64)),
                  shape_option("text_width", integer, "Width of the tokens", 1024),
                  shape_option("text_length", integer, "The most tokens that it takes", 128,
                               between(1, 1 << 14))},
      .methods =
          {{.name = "forward",
            .help = "Predicts noise, the clean latent or a mix, as it was trained to",
            .inputs = {{"x", "The noisy latent [batch, latent, frames]"},
                       plain_input("t", "The time: one number, or one for each item"),
                       {.name = "context", .help = "[batch, context, frames]", .optional = true},
                       {"tokens", "[batch, tokens, text_width]"},
                       plain_input("mask", "[batch, tokens]: 0 for padding", true),
                       plain_input("causal", "When true, no frame sees a later one", true),
                       plain_input("drop", "Items that get the null tokens instead", true),
                       plain_input("with_null", "When true, it also yields `null`", true)},
            .outputs = per_item({{"y", "It has the shape of x"},
                                 {"null", "The prediction with the null tokens, for guidance"}}),
            .joins_calls = true}},
      .check = check_unet};
}

}  // namespace flowrun::jen1
