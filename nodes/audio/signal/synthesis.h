#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/random.h"

namespace flowrun {

constexpr std::int64_t synthesis_rate = 24'000;

/// A syllable, a note or a drum beat, and its place in a clip.
struct Sound {
  std::int64_t start = 0;
  std::int64_t length = 0;
  std::function<std::vector<float>()> render;  ///< Gives `length` samples, the same every time.
};

/// One voice: vowels of glottal pulses through moving formants, with fricatives and pauses.
std::vector<Sound> compose_speech(Random random, std::int64_t frames);

/// A tune on a plucked or a blown instrument, over a bass line and sometimes a cymbal.
std::vector<Sound> compose_music(Random random, std::int64_t frames);

struct Timbre {
  double hertz = 440;   ///< The notes lie within a few semitones of this.
  double overtone = 0;  ///< The octave's level.
  double decay = 0;     ///< Per second.
  bool noisy = false;   ///< A band of noise instead of a tone.
};

/// One note after another, all of one timbre.
std::vector<Sound> compose_notes(Random random, std::int64_t frames, const Timbre& timbre);

}  // namespace flowrun
