#include "nodes/audio/formats/audio_pipe.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "nodes/audio/signal/limits.h"
#include "runtime/node.h"

namespace flowrun {

AudioPipe::AudioPipe() : file_(nullptr, sf_close) {
  SF_INFO info{};
  file_.reset(sf_open_fd(STDIN_FILENO, SFM_READ, &info, /*close_desc=*/0));
  if (!file_)
    throw BadItem("it is empty, or no WAV stream such as `ffmpeg -i FILE -f wav -` gives");
  if (info.samplerate < min_sample_rate || info.samplerate > max_sample_rate ||
      info.channels > max_audio_channels)
    throw BadItem(fmt::format("it claims {} channels at {} Hz", info.channels, info.samplerate));
  format_ = {.rate = info.samplerate,
             .channels = info.channels,
             .speakers = read_speakers(file_.get(), info.channels).speakers};
}

bool AudioPipe::fill_to(std::int64_t frames) {
  constexpr std::int64_t most_at_once = 1 << 16;
  while (format_.frames < frames) {
    const std::int64_t wanted = std::min(most_at_once, frames - format_.frames);
    samples_.resize((format_.frames + wanted) * format_.channels);
    const std::int64_t got =
        sf_readf_float(file_.get(), &samples_[format_.frames * format_.channels], wanted);
    if (sf_error(file_.get()) != SF_ERR_NO_ERROR) throw BadItem(sf_strerror(file_.get()));
    format_.frames += got;
    if (got < wanted) return false;
  }
  return true;
}

void AudioPipe::drop_first(std::int64_t frames) {
  samples_.erase(samples_.begin(), samples_.begin() + (frames * format_.channels));
  format_.frames -= frames;
}

void AudioPipe::read(std::int64_t start, std::span<float> frames) {
  std::copy_n(samples_.begin() + (start * format_.channels), frames.size(), frames.begin());
}

}  // namespace flowrun
