#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "nodes/data/input_file.h"

// What the decoding libraries do not tell about a file's container.
namespace flowrun {

enum class Codec { mpeg, vorbis, other };

Codec identify_codec(FileCursor& file);

/// The `data` chunk of a WAV file.
struct WavData {
  std::int64_t start = 0;     ///< Of the samples; the size is in the four bytes before.
  std::int64_t declared = 0;  ///< In bytes, as are the next.
  std::int64_t present = 0;   ///< From `start` to the end of the file.
  std::int64_t unowned = 0;   ///< After the declared end, unless that is a chunk or a tag.
  bool holds_mpeg = false;
};

/// Nothing for any other file.
std::optional<WavData> find_wav_data(FileCursor& file);

/// Makes a FLAC file seem not to know its length, so that a decoder goes on to its real end.
void hide_flac_length(FileCursor& file);

struct OggEnding {
  bool complete = false;      ///< The last whole page says that it is the last.
  bool other_stream = false;  ///< It belongs to another stream than the first page.
};

OggEnding find_ogg_ending(FileCursor& file);

/// Whether an Ogg Opus file has packets of the speech coder, whose state never forgets its past.
bool opus_uses_silk(FileCursor& file);

/// Reorders interleaved surround channels, as Vorbis and Opus store them, to WAV's order.
void ogg_to_wav_order(std::span<float> frames, std::int64_t channels);

}  // namespace flowrun
