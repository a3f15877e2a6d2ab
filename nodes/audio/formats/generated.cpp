#include "nodes/audio/formats/generated.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "nodes/audio/signal/synthesis.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

constexpr int clips_of_each_kind = 200;
constexpr std::int64_t clip_frames = 4 * synthesis_rate;

struct CaptionedKind {
  const char* name;
  std::array<const char*, 3> captions;
  Timbre timbre;
};

/// Each lies more than an octave from the next, so that a plain measure can tell them apart.
constexpr std::array<CaptionedKind, 4> captioned_kinds = {{
    {"bass",
     {"deep bass", "a deep humming bass", "low bass notes"},
     {.hertz = 110, .overtone = 0.4, .decay = 2}},
    {"flute",
     {"mellow flute", "a mellow flute tune", "soft flute notes"},
     {.hertz = 550, .overtone = 0.2}},
    {"bells",
     {"bright bells", "small bright bells", "high ringing bells"},
     {.hertz = 2000, .overtone = 0.1, .decay = 5}},
    {"cymbal",
     {"hissing cymbal", "a hissing cymbal", "noisy cymbal hits"},
     {.hertz = 7000, .decay = 5, .noisy = true}},
}};

const CaptionedKind* kind_of_clip(std::string_view name) {
  for (const CaptionedKind& kind : captioned_kinds) {
    if (name.starts_with(fmt::format("captioned/{}/", kind.name))) return &kind;
  }
  return nullptr;
}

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
  for (int i = 0; set == "captioned" && i < clips_of_each_kind; ++i)
    names.push_back(
        fmt::format("captioned/{}/{:03}", captioned_kinds.at(i % captioned_kinds.size()).name, i));
  return names;
}

std::string generated_caption(std::string_view name) {
  const CaptionedKind* kind = kind_of_clip(name);
  if (kind == nullptr) return {};
  return kind->captions.at(Random(1).at(name).below(std::ssize(kind->captions)));
}

std::unique_ptr<Decoder> open_generated_clip(std::string_view name) {
  static const std::vector<std::string> names = generated_clip_names("audio");
  const Random random = Random(0).at(name);
  if (const CaptionedKind* kind = kind_of_clip(name))
    return std::make_unique<GeneratedClip>(compose_notes(random, clip_frames, kind->timbre));
  if (!std::ranges::binary_search(names, name)) throw BadItem("there is no such built-in clip");
  return std::make_unique<GeneratedClip>(name.starts_with("speech")
                                             ? compose_speech(random, clip_frames)
                                             : compose_music(random, clip_frames));
}

namespace {

BuiltinSets generated_clip_sets() {
  BuiltinSets sets;
  for (const char* set : {"audio", "speech", "music", "captioned"})
    sets[set] = {[set] { return generated_clip_names(set); }, generated_caption};
  return sets;
}

const RegisterBuiltinSets registered_clip_sets(generated_clip_sets);

}  // namespace

}  // namespace flowrun
