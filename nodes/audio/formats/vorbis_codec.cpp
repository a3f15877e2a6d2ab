#include <vorbis/codec.h>

#include <utility>

#include "nodes/audio/formats/ogg_codec.h"
#include "nodes/audio/signal/speakers.h"

namespace flowrun {
namespace {

class VorbisCodec : public OggCodec {
 public:
  VorbisCodec() {
    vorbis_info_init(&info_);
    vorbis_comment_init(&comments_);
  }
  VorbisCodec(const VorbisCodec&) = delete;
  VorbisCodec& operator=(const VorbisCodec&) = delete;
  ~VorbisCodec() override {
    vorbis_block_clear(&block_);
    vorbis_dsp_clear(&state_);
    vorbis_comment_clear(&comments_);
    vorbis_info_clear(&info_);
  }

  bool read_header(ogg_packet& packet) override {
    if (vorbis_synthesis_headerin(&info_, &comments_, &packet) != 0) return false;
    facts_ = {.format = {.rate = info_.rate,
                         .channels = info_.channels,
                         .exact_crops = true,
                         .speakers = usual_speakers(info_.channels)},
              .headers = 3,
              .position_trims = true};
    return true;
  }

  std::int64_t count(ogg_packet& packet) override {
    const std::int64_t size = vorbis_packet_blocksize(&info_, &packet);
    if (size <= 0) return -1;
    const std::int64_t before = std::exchange(last_size_, size);
    return before == 0 ? 0 : (before + size) / 4;
  }

  bool decode(ogg_packet& packet, std::vector<float>& frames) override {
    if (state_.vi == nullptr &&
        (vorbis_synthesis_init(&state_, &info_) != 0 || vorbis_block_init(&state_, &block_) != 0))
      return false;
    // With a position, the library would cut the audio by it.
    packet.granulepos = -1;
    if (vorbis_synthesis(&block_, &packet) != 0 || vorbis_synthesis_blockin(&state_, &block_) != 0)
      return false;
    float** planar = nullptr;
    const std::int64_t count = vorbis_synthesis_pcmout(&state_, &planar);
    const std::int64_t channels = info_.channels;
    frames.resize(count * channels);
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      for (std::int64_t i = 0; i < count; ++i)
        frames[(i * channels) + channel] = planar[channel][i];
    }
    return vorbis_synthesis_read(&state_, static_cast<int>(count)) == 0;
  }

 private:
  vorbis_info info_ = {};
  vorbis_comment comments_ = {};
  vorbis_dsp_state state_ = {};
  vorbis_block block_ = {};
  std::int64_t last_size_ = 0;
};

}  // namespace

std::unique_ptr<OggCodec> open_vorbis_codec(ogg_packet& first) {
  if (vorbis_synthesis_idheader(&first) == 0) return nullptr;
  auto codec = std::make_unique<VorbisCodec>();
  return codec->read_header(first) ? std::move(codec) : nullptr;
}

}  // namespace flowrun
