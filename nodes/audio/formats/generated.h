#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "nodes/audio/formats/decoder.h"
#include "nodes/io/builtin.h"

// Clips that are computed instead of read, so that a graph runs without any data.
namespace flowrun {

/// The clips of "audio", "speech", "music" or "captioned", such as "speech/007"; none for any other
/// set.
std::vector<std::string> generated_clip_names(std::string_view set);

/// Empty unless the clip is one of "captioned".
std::string generated_caption(std::string_view name);

/// Throws BadItem for a name that is not one of those.
std::unique_ptr<Decoder> open_generated_clip(std::string_view name);

}  // namespace flowrun
