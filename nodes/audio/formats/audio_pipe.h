#pragma once

#include <vector>

#include "nodes/audio/formats/decoder.h"
#include "nodes/audio/formats/sound_file.h"

namespace flowrun {

/// Audio that arrives on the standard input. As a Decoder, it is the stretch that it holds now.
class AudioPipe : public Decoder {
 public:
  /// Waits for the header. Throws BadItem.
  AudioPipe();

  /// Waits until it holds that many frames. Returns false if the pipe ends before.
  bool fill_to(std::int64_t frames);
  void drop_first(std::int64_t frames);

  [[nodiscard]] AudioFormat format() const override { return format_; }
  void read(std::int64_t start, std::span<float> frames) override;

 private:
  SoundFile file_;
  AudioFormat format_;
  std::vector<float> samples_;
};

}  // namespace flowrun
