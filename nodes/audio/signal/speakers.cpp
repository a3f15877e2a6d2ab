#include "nodes/audio/signal/speakers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

namespace flowrun {

std::uint32_t usual_speakers(std::int64_t channels) {
  constexpr std::array<std::uint32_t, 6> from_three = {0x7, 0x33, 0x37, 0x3F, 0x70F, 0x63F};
  return channels < 3 || channels > 8 ? 0 : from_three.at(channels - 3);
}

std::uint32_t fitting_speakers(std::uint32_t speakers, std::int64_t channels) {
  const bool known = (speakers >> speaker_count) == 0;
  return known && channels > 2 && std::popcount(speakers) == channels ? speakers : 0;
}

void reorder_channels(std::span<float> frames, std::span<const int> places) {
  if (std::ranges::is_sorted(places)) return;
  std::vector<float> stored(places.size());
  for (auto frame = frames.begin(); frame != frames.end(); frame += std::ssize(places)) {
    std::copy_n(frame, places.size(), stored.begin());
    std::ranges::transform(places, frame, [&](int place) { return stored[place]; });
  }
}

}  // namespace flowrun
