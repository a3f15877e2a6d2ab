#pragma once

#include <string>

#include "core/spec.h"
#include "nodes/image/geometry.h"

// What the declarations and the inputs of image nodes have in common.
namespace flowrun {

/// Throws InputError unless the value is bytes [channels, height, width], with that many channels
/// unless they are 0.
Tensor image_bytes(const Value& value, std::int64_t channels = 0);

/// [height, width]; one number stands for both.
OptionSpec size_option(std::string help);
ImageSize size_from(const Options& options);

/// Draws boxes by the options `area` and `aspect`.
class RandomBox {
 public:
  static OptionSpec area_option(std::string help, const Span& default_value);
  static OptionSpec aspect_option();

  explicit RandomBox(const Options& options);

  ImageBox operator()(const ImageSize& within, Random& random) const {
    return draw_box(within, area_, aspect_, random);
  }

 private:
  Span area_;
  Span aspect_;
};

OptionSpec probability_option(double default_value);

/// Sets the check for the node's size and for those of its options that are spans.
NodeSpec with_image_checks(NodeSpec spec, std::vector<std::string> spans = {});

}  // namespace flowrun
