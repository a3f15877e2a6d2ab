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

/// Two numbers that do not fall.
OptionSpec span_option(std::string name, std::string help, const Span& fallback,
                       const Range& range);
Span span_from(const Options& options, std::string_view name);

OptionSpec probability_option(double fallback);

/// Sets the check for the node's size and for those of its options that are spans.
NodeSpec with_image_checks(NodeSpec spec, std::vector<std::string> spans = {});

}  // namespace flowrun
