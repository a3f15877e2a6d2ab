#include "nodes/corpus/same_sound.h"

#include <cmath>

#include "nodes/audio/formats/decoder.h"
#include "nodes/audio/formats/load.h"
#include "runtime/node.h"
#include "runtime/threading.h"

namespace flowrun {
namespace {

// Lossy encoders add up to about this much silence.
constexpr double most_added_seconds = 0.15;
constexpr double excerpt_seconds = 1;
constexpr std::int64_t excerpt_rate = 8000;
constexpr double least_likeness = 0.9;

double seconds_in(const Decoder& file) {
  return static_cast<double>(file.format().frames) / static_cast<double>(file.format().rate);
}

Tensor excerpt_from_middle(Decoder& file) {
  Random unused(0);
  const AudioRequest request{.seconds = excerpt_seconds,
                             .crop = AudioRequest::Crop::center,
                             .rate = excerpt_rate,
                             .channels = 1};
  return load_audio(file, request, unused).audio.tensor()[0];
}

}  // namespace

bool sound_the_same(const std::string& one, const std::string& other) {
  const SingleThreadGuard single_thread;
  try {
    const auto first = open_audio(one);
    const auto second = open_audio(other);
    if (std::abs(seconds_in(*first) - seconds_in(*second)) > most_added_seconds) return false;
    const Tensor a = excerpt_from_middle(*first);
    const Tensor b = excerpt_from_middle(*second);
    const std::int64_t size = 2 * a.size(0);
    const Tensor by_lag = at::fft_irfft(at::fft_rfft(a, size) * at::fft_rfft(b, size).conj(), size);
    return (by_lag.max() / (a.norm() * b.norm())).item<double>() > least_likeness;
  } catch (const BadItem&) {
    return false;
  }
}

}  // namespace flowrun
