#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace flowrun {

struct AudioFormat {
  std::int64_t rate = 0;
  std::int64_t channels = 0;
  std::int64_t frames = 0;   ///< What can really be read, whatever the header claims.
  std::string flaw = {};     ///< For a warning: what is wrong with a file that is still usable.
  bool exact_crops = false;  ///< A crop has the very bits of a full decode, not just nearly.
  /// The least of 16, 24 and 32 (floating point) that holds every sample as it is decoded.
  std::int64_t bits = 32;
  std::uint32_t speakers = 0;  ///< As in AudioInfo.
};

/// One open recording, for one thread. Everything here throws BadItem for what is wrong with the
/// file, and IoError for what is wrong with reading it.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  [[nodiscard]] virtual AudioFormat format() const = 0;

  /// Fills `frames`, with channels interleaved in WAV order, from the frame `start` on. The span
  /// must lie inside the recording, and equals the same slice of a full decode.
  virtual void read(std::int64_t start, std::span<float> frames) = 0;
};

/// Opens a file by its content, whatever its name, or a segment of one, or a built-in clip. The
/// result holds some audio, and its rate and channels are within the limits.
std::unique_ptr<Decoder> open_audio(const std::string& path);

}  // namespace flowrun
