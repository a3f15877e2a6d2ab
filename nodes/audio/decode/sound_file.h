#pragma once

#include <sndfile.h>

#include <memory>

namespace flowrun {

using SoundFile = std::unique_ptr<SNDFILE, decltype(&sf_close)>;

/// `sf_open_virtual`, made safe for threads. Null when libsndfile refuses.
SoundFile open_sound_file(SF_VIRTUAL_IO io, void* stream, int mode, SF_INFO& info);

}  // namespace flowrun
