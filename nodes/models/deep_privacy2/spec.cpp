#include "nodes/models/deep_privacy2/spec.h"

#include <fmt/format.h>

#include "nodes/models/deep_privacy2/blocks.h"
#include "nodes/models/option_specs.h"

namespace flowrun::deep_privacy2 {
namespace {

void check_generator(const Options& options, const std::vector<std::string>& /*wires*/,
                     const ReportError& report_error) {
  if (!Pyramid::check(options, report_error)) return;
  const Pyramid pyramid(options);
  const std::int64_t unit = std::int64_t{1} << (pyramid.levels - 1);
  if (pyramid.height % unit == 0 && pyramid.width % unit == 0) return;
  report_error(
      "size",
      fmt::format("with {} levels, both sides must be multiples of {}", pyramid.levels, unit),
      "change the size, or raise min_side");
}

}  // namespace

ModelSpec generator_spec() {
  using enum OptionKind;
  const PortSpec z{"z", "Noise [batch, z_size]"};
  const PortSpec w{"w", "The style [batch, w_size]"};
  const PortSpec image{"image", "The condition with its holes filled"};
  const PortSpec truncation =
      plain_input("truncation", "It says how far w may stray from its average, from 0 to 1", true);
  const PortSpec track_w =
      plain_input("track_w", "When true in training, that average follows this batch", true);
  return {
      .type = "deep_privacy2_generator",
      .help = "DeepPrivacy2's style U-Net, which fills the holes of an image.",
      .options = Pyramid::options_with(
          64, 8,
          {shape_option("z_size", integer, "The noise has this many numbers", 512),
           shape_option("w_size", integer, "The style has this many numbers", 512),
           shape_option("activated_skips", flag,
                        "Activates the skips and strengthens the U-Net's links, as the earliest "
                        "published weights do",
                        false, {}),
           {"gradient_by_hole", flag,
            "Divides the output's gradient by its hole's share of the image", true}}),
      .methods = {{"forward", "Fills the holes", condition_ports({z, truncation, track_w}),
                   per_item({image, w})},
                  {"map", "Only turns noise into a style", {z, truncation, track_w}, per_item({w})},
                  {"synthesize", "Only turns a style into an image", condition_ports({w}),
                   per_item({image})}},
      .check = check_generator,
      .collective = true};
}

ModelSpec discriminator_spec() {
  return {.type = "deep_privacy2_discriminator",
          .help =
              "DeepPrivacy2's residual discriminator. It compares items in groups of four, so a "
              "larger batch must be a multiple of 4.",
          .options = Pyramid::options_with(
              80, 4,
              {shape_option("linear_skip", OptionKind::flag, "No activation on the blocks' skips",
                            false, {})}),
          .methods = {{"forward", "Judges a filling",
                       condition_ports({{"image", "[batch, 3, height, width]"}}),
                       per_item({{"score", "[batch, 1]; higher for a real image"}})}},
          .check = [](const Options& options, const auto& /*wires*/,
                      const ReportError& report_error) { Pyramid::check(options, report_error); }};
}

}  // namespace flowrun::deep_privacy2
