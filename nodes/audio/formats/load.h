#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "nodes/audio/formats/decoder.h"
#include "nodes/audio/signal/resampler.h"
#include "runtime/random.h"
#include "runtime/value.h"

namespace flowrun {

/// What to take from a file. What is left unset stays as the file has it.
struct AudioRequest {
  enum class Crop { random, start, center };
  enum class Short { pad, keep, skip };

  std::optional<double> seconds = {};
  Crop crop = Crop::random;
  std::int64_t skip_seconds = 0;  ///< The file is taken to begin here.
  Short if_short = Short::pad;
  /// A random crop that is quieter than this is drawn again, a few times at most.
  std::optional<double> redraw_below_db = {};
  std::optional<std::int64_t> rate = {};
  std::optional<std::int64_t> channels = {};
  Resampler resampler = {};
  std::optional<double> start_seconds = {};  ///< In place of `crop`.
};

struct LoadedAudio {
  Value audio;  ///< [channels, samples], float32.
  std::vector<std::string> warnings;
};

/// Decodes only what the request needs. Throws BadItem for what is wrong with the file, and
/// IoError for what is wrong with reading it.
LoadedAudio load_audio(Decoder& file, const AudioRequest& request, Random& random);

}  // namespace flowrun
