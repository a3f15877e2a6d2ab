#include "nodes/audio/formats/sound_file.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "nodes/audio/signal/speakers.h"

namespace flowrun {
namespace {

/// In the order of the mask's bits.
constexpr std::array<int, speaker_count> sndfile_speakers = {SF_CHANNEL_MAP_LEFT,
                                                             SF_CHANNEL_MAP_RIGHT,
                                                             SF_CHANNEL_MAP_CENTER,
                                                             SF_CHANNEL_MAP_LFE,
                                                             SF_CHANNEL_MAP_REAR_LEFT,
                                                             SF_CHANNEL_MAP_REAR_RIGHT,
                                                             SF_CHANNEL_MAP_FRONT_LEFT_OF_CENTER,
                                                             SF_CHANNEL_MAP_FRONT_RIGHT_OF_CENTER,
                                                             SF_CHANNEL_MAP_REAR_CENTER,
                                                             SF_CHANNEL_MAP_SIDE_LEFT,
                                                             SF_CHANNEL_MAP_SIDE_RIGHT,
                                                             SF_CHANNEL_MAP_TOP_CENTER,
                                                             SF_CHANNEL_MAP_TOP_FRONT_LEFT,
                                                             SF_CHANNEL_MAP_TOP_FRONT_CENTER,
                                                             SF_CHANNEL_MAP_TOP_FRONT_RIGHT,
                                                             SF_CHANNEL_MAP_TOP_REAR_LEFT,
                                                             SF_CHANNEL_MAP_TOP_REAR_CENTER,
                                                             SF_CHANNEL_MAP_TOP_REAR_RIGHT};

int bytes_in(const std::vector<int>& map) { return static_cast<int>(map.size() * sizeof(int)); }

}  // namespace

SoundFile open_sound_file(SF_VIRTUAL_IO io, void* stream, int mode, SF_INFO& info) {
  // Opening writes to the library's globals.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return {sf_open_virtual(&io, mode, &info, stream), sf_close};
}

SpeakerOrder read_speakers(SNDFILE* file, std::int64_t channels) {
  std::vector<int> map(channels);
  if (channels <= 2 || sf_command(file, SFC_GET_CHANNEL_MAP_INFO, map.data(), bytes_in(map)) == 0)
    return {};
  SpeakerOrder order;
  for (unsigned bit = 0; bit < sndfile_speakers.size(); ++bit) {
    const auto place = std::ranges::find(map, sndfile_speakers.at(bit));
    if (place == map.end()) continue;
    order.speakers |= 1U << bit;
    order.places.push_back(static_cast<int>(place - map.begin()));
  }
  return order.places.size() == map.size() ? order : SpeakerOrder{};
}

void write_speakers(SNDFILE* file, std::uint32_t speakers) {
  std::vector<int> map;
  for (unsigned bit = 0; bit < sndfile_speakers.size(); ++bit) {
    if (((speakers >> bit) & 1U) != 0) map.push_back(sndfile_speakers.at(bit));
  }
  sf_command(file, SFC_SET_CHANNEL_MAP_INFO, map.data(), bytes_in(map));
}

}  // namespace flowrun
