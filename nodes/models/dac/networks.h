#pragma once

#include "runtime/codec.h"
#include "runtime/layer.h"

// DAC's two networks, with the tensor names of transformers. `ratios` are in the encoder's order.
namespace flowrun::dac {

Sequential encoder(const Scope& scope, const CodecFacts& codec,
                   const std::vector<std::int64_t>& ratios, std::int64_t width);
/// Each odd ratio loses a frame of its own level at the end.
Sequential decoder(const Scope& scope, const CodecFacts& codec,
                   const std::vector<std::int64_t>& ratios, std::int64_t width);

}  // namespace flowrun::dac
