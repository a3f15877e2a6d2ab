#include <opus/opusfile.h>

#include "nodes/audio/formats/ogg_codec.h"
#include "nodes/audio/signal/speakers.h"

namespace flowrun {
namespace {

constexpr int opus_clock = 48'000;

/// The least rate that Opus decodes to which holds all of the original.
int opus_rate(std::int64_t original) {
  for (const int rate : {8000, 12'000, 16'000, 24'000}) {
    if (original > 0 && original <= rate) return rate;
  }
  return opus_clock;
}

class OpusCodec : public OggCodec {
 public:
  explicit OpusCodec(const OpusHead& head) : head_(head), rate_(opus_rate(head.input_sample_rate)) {
    const std::int64_t ticks = opus_clock / rate_;
    facts_ = {.format = {.rate = rate_,
                         .channels = head.channel_count,
                         .speakers = usual_speakers(head.channel_count)},
              .headers = 2,
              .ticks = ticks,
              .delay = head.pre_skip / ticks,
              .warm_up = rate_};
  }

  bool read_header(ogg_packet& /*tags*/) override { return true; }

  std::int64_t count(ogg_packet& packet) override {
    constexpr int first_celt_byte = 128;
    if (packet.bytes == 0) return -1;
    // The state of the speech coder never forgets its past.
    if (packet.packet[0] < first_celt_byte) facts_.forgets = false;
    return opus_packet_get_nb_samples(packet.packet, static_cast<int>(packet.bytes), rate_);
  }

  bool decode(ogg_packet& packet, std::vector<float>& frames) override {
    if (!decoder_) {
      decoder_.reset(opus_multistream_decoder_create(rate_, head_.channel_count, head_.stream_count,
                                                     head_.coupled_count, head_.mapping, nullptr));
      if (!decoder_) return false;
      opus_multistream_decoder_ctl(decoder_.get(), OPUS_SET_GAIN_REQUEST, head_.output_gain);
    }
    const auto length = static_cast<int>(count(packet));
    frames.resize(std::int64_t{length} * head_.channel_count);
    return opus_multistream_decode_float(decoder_.get(), packet.packet,
                                         static_cast<int>(packet.bytes), frames.data(), length,
                                         0) == length;
  }

 private:
  OpusHead head_;
  int rate_;
  std::unique_ptr<OpusMSDecoder, decltype(&opus_multistream_decoder_destroy)> decoder_{
      nullptr, opus_multistream_decoder_destroy};
};

}  // namespace

std::unique_ptr<OggCodec> open_opus_codec(ogg_packet& first) {
  OpusHead head = {};
  if (opus_head_parse(&head, first.packet, first.bytes) != 0) return nullptr;
  return std::make_unique<OpusCodec>(head);
}

}  // namespace flowrun
