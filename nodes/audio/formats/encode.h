#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/value.h"

namespace flowrun {

struct AudioEncoding {
  std::string format = "wav";  ///< Or "flac". Also the extension.
  std::int64_t bits = 16;      ///< 16 or 24, or 32 for floating-point WAV.
  std::uint32_t speakers = 0;  ///< As in AudioInfo.
  bool is_stream = false;  ///< WAV for a pipe: each write follows the last, whatever its offset.

  /// The nearest that the format has to a depth of at least `bits`.
  static AudioEncoding holding(std::string format, std::int64_t bits);
};

/// Makes an audio file bit by bit. Whole-number samples are clipped at full scale, and NaN becomes
/// silence. Throws BadItem for audio that the format cannot hold.
class AudioEncoder {
 public:
  using WriteAt = std::function<void(std::int64_t offset, std::string_view bytes)>;

  /// `frames` is the length that the file will have, or 0 if that is not known yet.
  AudioEncoder(WriteAt write, std::int64_t channels, std::int64_t frames, std::int64_t rate,
               const AudioEncoding& encoding);
  AudioEncoder(const AudioEncoder&) = delete;
  AudioEncoder& operator=(const AudioEncoder&) = delete;
  ~AudioEncoder();

  /// [channels, samples]
  void add(const Tensor& samples);
  void finish();

 private:
  struct Output;
  std::unique_ptr<Output> output_;
};

/// The bytes of a whole file that holds [channels, samples].
std::string encode_audio(const Tensor& samples, std::int64_t rate, const AudioEncoding& encoding);

}  // namespace flowrun
