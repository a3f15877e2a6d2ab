#include "nodes/audio/decode/sound_file.h"

#include <mutex>

namespace flowrun {

SoundFile open_sound_file(SF_VIRTUAL_IO io, void* stream, int mode, SF_INFO& info) {
  // Opening writes to the library's globals.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return {sf_open_virtual(&io, mode, &info, stream), sf_close};
}

}  // namespace flowrun
