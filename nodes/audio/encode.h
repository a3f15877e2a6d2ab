#pragma once

#include <cstdint>
#include <string>

#include "runtime/value.h"

namespace flowrun {

struct AudioEncoding {
  std::string format = "wav";  ///< Or "flac". Also the extension.
  std::int64_t bits = 16;      ///< 16 or 24, or 32 for floating-point WAV.
};

/// The bytes of a file that holds [channels, samples]. Whole-number samples are clipped at full
/// scale, and NaN becomes silence. Throws BadItem for audio that the format cannot hold.
std::string encode_audio(const Tensor& samples, std::int64_t rate, const AudioEncoding& encoding);

}  // namespace flowrun
