#pragma once

#include <sndfile.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace flowrun {

using SoundFile = std::unique_ptr<SNDFILE, decltype(&sf_close)>;

/// `sf_open_virtual`, made safe for threads. Null when libsndfile refuses.
SoundFile open_sound_file(SF_VIRTUAL_IO io, void* stream, int mode, SF_INFO& info);

struct SpeakerOrder {
  std::uint32_t speakers = 0;
  std::vector<int> places = {};  ///< For `reorder_channels`.
};

/// The layout that a file declares; none unless it gives each channel a loudspeaker of its own.
SpeakerOrder read_speakers(SNDFILE* file, std::int64_t channels);

void write_speakers(SNDFILE* file, std::uint32_t speakers);

}  // namespace flowrun
