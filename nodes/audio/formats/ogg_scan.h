#pragma once

#include <cstdint>
#include <vector>

#include "nodes/audio/formats/decoder.h"
#include "nodes/io/input_file.h"

namespace flowrun {

/// What one pass over an Ogg file's packets finds. Their durations say where each frame is: the
/// positions on the pages are often rounded, and only cut the two ends and measure lost pages.
struct OggScan {
  /// A page that a decoder can start on.
  struct Mark {
    std::int64_t offset = 0;
    std::int64_t frame = 0;  ///< The stream's decoded frames up to the end of the page.
  };

  /// One of the streams that follow each other.
  struct Link {
    std::int64_t offset = 0;
    std::int64_t lead = 0;    ///< Decoded frames before the recording starts.
    std::int64_t frames = 0;  ///< Of the recording.
    bool forgets = true;
    std::vector<Mark> marks = {};
  };

  AudioFormat format;  ///< Without a rate if some stream is neither Vorbis nor Opus.
  std::vector<Link> links;

  [[nodiscard]] std::size_t cost() const;
};

OggScan scan_ogg(const FileCursor& file);

}  // namespace flowrun
