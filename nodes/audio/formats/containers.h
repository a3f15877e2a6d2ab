#pragma once

#include <cstdint>
#include <optional>

#include "nodes/io/input_file.h"

// What the decoding libraries do not tell about a file's container.
namespace flowrun {

enum class Codec { mpeg, ogg, flac, other };

Codec identify_codec(FileCursor& file);

/// The `data` chunk of a WAV file.
struct WavData {
  std::int64_t start = 0;     ///< Of the samples; the size is in the four bytes before.
  std::int64_t declared = 0;  ///< In bytes, as are the next.
  std::int64_t present = 0;   ///< From `start` to the end of the file.
  std::int64_t unowned = 0;   ///< After the declared end, unless that is a chunk or a tag.
  Codec codec = Codec::other;
};

/// Nothing for any other file.
std::optional<WavData> find_wav_data(FileCursor& file);

/// Makes a FLAC file seem not to know its length, so that a decoder goes on to its real end.
void hide_flac_length(FileCursor& file);

}  // namespace flowrun
