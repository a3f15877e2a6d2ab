#include "nodes/audio/generated.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "nodes/audio/synthesis.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

constexpr int clips_of_each_kind = 200;
constexpr std::int64_t clip_frames = 4 * synthesis_rate;

/// A clip is a sum of short sounds, so a crop computes only those that it touches.
class GeneratedClip : public Decoder {
 public:
  explicit GeneratedClip(std::vector<Sound> sounds) : sounds_(std::move(sounds)) {}

  [[nodiscard]] AudioFormat format() const override {
    return {.rate = synthesis_rate, .channels = 1, .frames = clip_frames};
  }

  void read(std::int64_t start, std::span<float> frames) override {
    std::ranges::fill(frames, 0.0F);
    const std::int64_t end = start + std::ssize(frames);
    for (const Sound& sound : sounds_) {
      const std::int64_t first = std::max(start, sound.start);
      const std::int64_t last = std::min(end, sound.start + sound.length);
      if (first >= last) continue;
      const std::vector<float> samples = sound.render();
      for (std::int64_t i = first; i < last; ++i) frames[i - start] += samples[i - sound.start];
    }
  }

 private:
  std::vector<Sound> sounds_;
};

}  // namespace

std::vector<std::string> generated_clip_names(std::string_view set) {
  std::vector<std::string> names;
  for (const std::string_view kind : {"music", "speech"}) {
    if (set != kind && set != "audio") continue;
    for (int i = 0; i < clips_of_each_kind; ++i) names.push_back(fmt::format("{}/{:03}", kind, i));
  }
  return names;
}

std::unique_ptr<Decoder> open_generated_clip(std::string_view name) {
  static const std::vector<std::string> names = generated_clip_names("audio");
  if (!std::ranges::binary_search(names, name)) throw BadItem("there is no such built-in clip");
  const Random random = Random(0).at(name);
  return std::make_unique<GeneratedClip>(name.starts_with("speech")
                                             ? compose_speech(random, clip_frames)
                                             : compose_music(random, clip_frames));
}

}  // namespace flowrun
