#pragma once

#include <ogg/ogg.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "nodes/audio/formats/decoder.h"

namespace flowrun {

/// Turns the packets of one Ogg stream into frames.
class OggCodec {
 public:
  struct Facts {
    AudioFormat format;           ///< Without its frames.
    int headers = 0;              ///< Packets before the audio, the first included.
    std::int64_t ticks = 1;       ///< Of a page's position, in a frame.
    std::int64_t delay = 0;       ///< Decoded frames before the recording starts.
    bool position_trims = false;  ///< A first position that is too low cuts the start.
    std::int64_t warm_up = 0;     ///< Frames that a frame depends on, besides the last packet.
    bool forgets = true;          ///< False once a packet was counted that depends on all before.
  };

  OggCodec() = default;
  OggCodec(const OggCodec&) = delete;
  OggCodec& operator=(const OggCodec&) = delete;
  virtual ~OggCodec() = default;

  [[nodiscard]] const Facts& facts() const { return facts_; }

  /// These two give false for a damaged packet.
  virtual bool read_header(ogg_packet& packet) = 0;
  /// Interleaved, in the stream's own order of channels. The first may yield nothing.
  virtual bool decode(ogg_packet& packet, std::vector<float>& frames) = 0;

  /// The frames that a packet yields after the one that was counted last. Negative if it is no
  /// audio.
  virtual std::int64_t count(ogg_packet& packet) = 0;

 protected:
  Facts facts_;  // NOLINT(*identifier-naming): `facts` is its reader.
};

/// Each is null unless a stream that starts with this packet is its kind.
std::unique_ptr<OggCodec> open_vorbis_codec(ogg_packet& first);
std::unique_ptr<OggCodec> open_opus_codec(ogg_packet& first);

}  // namespace flowrun
