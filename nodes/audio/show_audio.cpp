#include "nodes/audio/show_audio.h"

#include <ATen/ATen.h>

#include "nodes/audio/formats/encode.h"
#include "nodes/image/pictures.h"

namespace flowrun {

void show_audio(Reporter& reporter, std::int64_t step, const std::string& tag,
                const Tensor& samples, std::int64_t rate, const std::string& source) {
  constexpr std::int64_t most_seconds = 10;
  constexpr std::int64_t most_channels = 2;
  const Tensor start = samples.slice(0, 0, most_channels).slice(1, 0, most_seconds * rate);
  if (start.numel() == 0) return;
  reporter.show(step, tag, [&] {
    return SoundClip{.wav = encode_audio(start, rate, {}),
                     .rate = rate,
                     .channels = start.size(0),
                     .frames = start.size(1),
                     .source = source};
  });
  reporter.show(step, tag + "/spectrogram", [&] { return draw_spectrogram(start, rate); });
}

}  // namespace flowrun
