#pragma once

#include <memory>

#include "nodes/audio/formats/decoder.h"
#include "nodes/io/segment.h"

namespace flowrun {

/// A part of a recording as if it were all of it. Throws BadItem if the part lies outside.
std::unique_ptr<Decoder> open_segment(std::unique_ptr<Decoder> whole, const Segment& segment);

}  // namespace flowrun
