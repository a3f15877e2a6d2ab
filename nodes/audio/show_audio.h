#pragma once

#include <cstdint>
#include <string>

#include "runtime/node.h"
#include "runtime/value.h"

namespace flowrun {

/// In the background lane: shows the start of [channels, samples] as a clip and its spectrogram.
void show_audio(Reporter& reporter, std::int64_t step, const std::string& tag,
                const Tensor& samples, std::int64_t rate, const std::string& source);

}  // namespace flowrun
