#include "nodes/models/vit/spec.h"

#include <fmt/format.h>

#include "nodes/models/option_specs.h"

namespace flowrun::vit {
namespace {

void check_vit(const Options& options, const std::vector<std::string>& /*wires*/,
               const ReportError& report_error) {
  for (const auto& [whole, part] : {std::pair("size", "patch"), {"width", "heads"}}) {
    if (options.integer(whole) % options.integer(part) == 0) continue;
    report_error(whole,
                 fmt::format("{} = {} is no multiple of {} = {}", whole, options.integer(whole),
                             part, options.integer(part)),
                 "change one of them");
  }
  if (options.integer("width") % 2 != 0)
    report_error("width", "the width must be even", "change it");
}

}  // namespace

ModelSpec vit_spec() {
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
           shape_option("width", integer, "The tokens are this wide", 768, between(2, 1 << 14)),
           shape_option("depth", integer, "Transformer blocks", 12, between(1, 256)),
           shape_option("heads", integer, "Attention heads", 12),
           shape_option("projector_width", integer, "The projector's hidden layers are this wide",
                        4096),
           shape_option("projection", integer, "The projector's output is this wide", 256),
           {.name = "init",
            .kind = text,
            .help =
                "How linear layers start: Xavier's way, that but for the projector, or PyTorch's",
            .default_value = "xavier",
            .choices = {"xavier", "xavier_encoder", "pytorch"}}},
      .methods = {{"forward", "Encodes and projects", inputs,
                   per_item({feature, {"z", "[batch, projection]"}})},
                  {"encode", "Leaves the projector out", inputs,
                   per_item({feature, {"token", "The class token before the last norm"}})}},
      .check = check_vit,
      .collective = true};
}

}  // namespace flowrun::vit
