#include "nodes/audio/signal/synthesis.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <random>

#include "nodes/audio/signal/items.h"

namespace flowrun {
namespace {

constexpr double radians_per_hertz = 2 * std::numbers::pi / synthesis_rate;

/// Two poles that ring at one frequency, with a gain of 1 at 0 Hz.
class Resonator {
 public:
  void tune(double hertz, double bandwidth) {
    const double radius = std::exp(-bandwidth * radians_per_hertz / 2);
    first_ = 2 * radius * std::cos(hertz * radians_per_hertz);
    second_ = -radius * radius;
  }

  double operator()(double input) {
    const double output = ((1 - first_ - second_) * input) + (second_ * older_) + (first_ * last_);
    older_ = last_;
    last_ = output;
    return output;
  }

 private:
  double first_ = 0;
  double second_ = 0;
  double last_ = 0;
  double older_ = 0;
};

/// In (-1, 1). The engine's sequence is fixed by the standard; the distributions' are not.
double white_noise(std::minstd_rand& engine) {
  return (static_cast<double>(engine()) * 0x1p-30) - 1;
}

/// Fades both ends, and scales to a peak.
std::vector<float> shaped(std::vector<float> samples, double attack, double release, double peak) {
  const auto fade = [&](const auto& first, double seconds) {
    const auto count = std::min(samples_in(seconds, synthesis_rate), std::ssize(samples));
    for (std::int64_t i = 0; i < count; ++i) {
      const float part = static_cast<float>(i) / static_cast<float>(count);
      first[i] *= part * part * (3 - (2 * part));
    }
  };
  fade(samples.begin(), attack);
  fade(samples.rbegin(), release);
  float largest = 1e-9F;
  for (const float sample : samples) largest = std::max(largest, std::abs(sample));
  const float gain = static_cast<float>(peak) / largest;
  for (float& sample : samples) sample *= gain;
  return samples;
}

struct Voice {
  double pitch;
  double formant_scale;  ///< Higher for a shorter vocal tract.
  double peak;
};

std::vector<float> render_vowel(Random random, std::int64_t length, const Voice& voice) {
  constexpr std::size_t formants = 4;
  constexpr std::array<std::array<double, formants>, 6> vowels = {{{730, 1100, 2450, 3400},
                                                                   {530, 1850, 2500, 3500},
                                                                   {280, 2250, 3000, 3700},
                                                                   {560, 850, 2400, 3300},
                                                                   {310, 880, 2250, 3300},
                                                                   {500, 1450, 2450, 3450}}};
  constexpr std::array<double, formants> bandwidths = {80, 100, 140, 220};
  constexpr std::int64_t retune_every = 48;
  constexpr double open_share = 0.6;

  const auto& from = vowels.at(random.below(vowels.size()));
  const auto& to = vowels.at(random.below(vowels.size()));
  const double first_pitch = voice.pitch * random.uniform(0.9, 1.2);
  const double last_pitch = voice.pitch * random.uniform(0.8, 1.1);
  std::minstd_rand breath(random.bits());
  std::array<Resonator, formants> tract;
  std::vector<float> samples(length);
  double phase = 0;
  double phase_step = 0;
  for (std::int64_t i = 0; i < length; ++i) {
    if (i % retune_every == 0) {
      const double part = static_cast<double>(i) / static_cast<double>(length);
      phase_step = std::lerp(first_pitch, last_pitch, part) / synthesis_rate;
      for (std::size_t k = 0; k < formants; ++k) {
        tract[k].tune(std::lerp(from[k], to[k], part) * voice.formant_scale, bandwidths[k]);
      }
    }
    phase += phase_step;
    if (phase >= 1) phase -= 1;
    // The slope of the air flow while the glottis is open; it closes abruptly.
    const double open = phase / open_share;
    double sample = open < 1 ? (open * (2 - (3 * open))) + (0.03 * white_noise(breath)) : 0;
    for (Resonator& formant : tract) sample = formant(sample);
    samples[i] = static_cast<float>(sample);
  }
  return shaped(std::move(samples), 0.025, 0.06, voice.peak * random.uniform(0.5, 1));
}

std::vector<float> render_hiss(Random random, std::int64_t length, double attack, double peak) {
  Resonator band;
  const double hertz = random.uniform(2500, 8000);
  band.tune(hertz, random.uniform(800, 2500));
  std::minstd_rand noise(random.bits());
  std::vector<float> samples(length);
  for (float& sample : samples) sample = static_cast<float>(band(white_noise(noise)));
  return shaped(std::move(samples), attack, 0.04, peak);
}

struct Instrument {
  double rolloff;  ///< Harmonic k has the amplitude k^-rolloff.
  double decay;    ///< Of the fundamental, per second; harmonics die sooner.
  double attack;
  double peak;
};

std::vector<float> render_note(double hertz, std::int64_t length, const Instrument& instrument) {
  // Each harmonic is a damped sine from a recurrence, and all of them advance together.
  constexpr std::size_t harmonics = 8;
  std::array<double, harmonics> first{};
  std::array<double, harmonics> second{};
  std::array<double, harmonics> last{};
  std::array<double, harmonics> older{};
  for (std::size_t k = 0; k < harmonics; ++k) {
    const auto number = static_cast<double>(k + 1);
    const double angle = hertz * number * radians_per_hertz;
    if (angle >= std::numbers::pi) break;
    const double radius = std::exp(-instrument.decay * std::sqrt(number) / synthesis_rate);
    first[k] = 2 * radius * std::cos(angle);
    second[k] = -radius * radius;
    last[k] = std::pow(number, -instrument.rolloff) * std::sin(angle);
  }
  std::vector<float> samples(length);
  for (float& sample : samples) {
    double sum = 0;
    for (std::size_t k = 0; k < harmonics; ++k) {
      const double next = (first[k] * last[k]) + (second[k] * older[k]);
      older[k] = last[k];
      last[k] = next;
      sum += next;
    }
    sample = static_cast<float>(sum);
  }
  return shaped(std::move(samples), instrument.attack, 0.05, instrument.peak);
}

/// A random walk on a pentatonic scale.
void add_tune(std::vector<Sound>& sounds, Random random, std::int64_t frames, std::int64_t beat,
              double root) {
  constexpr std::array<double, 8> semitones = {0, 3, 5, 7, 10, 12, 15, 17};
  const bool plucked = random.uniform() < 0.6;
  const Instrument instrument{.rolloff = random.uniform(0.8, 2),
                              .decay = plucked ? random.uniform(2, 6) : 0.3,
                              .attack = plucked ? 0.004 : 0.04,
                              .peak = random.uniform(0.12, 0.3)};
  std::int64_t degree = random.below(semitones.size());
  for (std::int64_t start = 0; start < frames;) {
    const std::int64_t held = beat * (1 + random.below(2));
    const std::int64_t length = held + samples_in(0.04, synthesis_rate);
    const double hertz = root * std::exp2(semitones.at(degree) / 12);
    sounds.push_back({start, length, [=] { return render_note(hertz, length, instrument); }});
    degree = std::clamp<std::int64_t>(degree + random.below(5) - 2, 0, semitones.size() - 1);
    start += held;
  }
}

std::vector<float> render_plain_note(Random random, std::int64_t length, const Timbre& timbre) {
  const double hertz = timbre.hertz * std::exp2(static_cast<double>(random.below(7) - 3) / 12);
  std::minstd_rand engine(random.bits());
  Resonator band;
  band.tune(hertz, hertz / 3);
  std::vector<float> samples(length);
  for (std::int64_t i = 0; i < length; ++i) {
    const auto time = static_cast<double>(i);
    const double phase = hertz * radians_per_hertz * time;
    const double wave = timbre.noisy ? band(white_noise(engine))
                                     : std::sin(phase) + (timbre.overtone * std::sin(2 * phase));
    samples[i] = static_cast<float>(wave * std::exp(-timbre.decay * time / synthesis_rate));
  }
  return shaped(std::move(samples), 0.01, 0.02, random.uniform(0.25, 0.4));
}

}  // namespace

std::vector<Sound> compose_notes(Random random, std::int64_t frames, const Timbre& timbre) {
  std::vector<Sound> sounds;
  const std::int64_t length = samples_in(random.uniform(0.2, 0.4), synthesis_rate);
  for (std::int64_t start = 0; start < frames; start += length) {
    sounds.push_back({start, length, [note = random.at(start), length, timbre] {
                        return render_plain_note(note, length, timbre);
                      }});
  }
  return sounds;
}

std::vector<Sound> compose_speech(Random random, std::int64_t frames) {
  const double height = random.uniform();
  const Voice voice{.pitch = std::lerp(90, 240, height),
                    .formant_scale = std::lerp(0.95, 1.2, height),
                    .peak = random.uniform(0.25, 0.6)};
  const auto duration = [&](double shortest, double longest) {
    return samples_in(random.uniform(shortest, longest), synthesis_rate);
  };
  const std::int64_t overlap = samples_in(0.025, synthesis_rate);
  std::vector<Sound> sounds;
  for (std::int64_t start = 0; start < frames;) {
    const Random own = random.at(start);
    if (random.uniform() < 0.4) {
      const std::int64_t length = duration(0.06, 0.12);
      sounds.push_back(
          {start, length, [=] { return render_hiss(own, length, 0.02, voice.peak / 5); }});
      start += length - overlap;
    }
    const std::int64_t length = duration(0.14, 0.32);
    sounds.push_back({start, length, [=] { return render_vowel(own, length, voice); }});
    start += length - overlap;
    if (random.uniform() < 0.2) start += duration(0.06, 0.2);
  }
  return sounds;
}

std::vector<Sound> compose_music(Random random, std::int64_t frames) {
  const std::int64_t beat = samples_in(random.uniform(0.15, 0.3), synthesis_rate);
  const double root = 196 * std::exp2(random.uniform());
  std::vector<Sound> sounds;
  add_tune(sounds, random.at("melody"), frames, beat, root);
  add_tune(sounds, random.at("bass"), frames, 2 * beat, root / 4);
  if (random.uniform() < 0.5) return sounds;
  const std::int64_t length = samples_in(0.045, synthesis_rate);
  const Random cymbal = random.at("cymbal");
  for (std::int64_t start = 0; start < frames; start += 2 * beat) {
    sounds.push_back({start, length, [=] { return render_hiss(cymbal, length, 0.001, 0.08); }});
  }
  return sounds;
}

}  // namespace flowrun
