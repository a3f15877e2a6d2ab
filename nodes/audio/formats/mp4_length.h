#pragma once

#include <optional>

#include "nodes/io/input_file.h"

namespace flowrun {

/// The length of an MP4 file's first audio track without the encoder's delay and padding, if the
/// file records it in iTunes' tag or in an edit list.
std::optional<double> recorded_mp4_seconds(FileCursor file);

}  // namespace flowrun
