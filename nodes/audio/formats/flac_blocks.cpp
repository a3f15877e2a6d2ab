#include "nodes/audio/formats/flac_blocks.h"

#include <FLAC/metadata.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <new>

#include "nodes/audio/signal/speakers.h"

namespace flowrun {

FlacBlocks::FlacBlocks(FileCursor file)
    : file_(std::move(file)), decoder_(FLAC__stream_decoder_new(), FLAC__stream_decoder_delete) {
  using Stream = const FLAC__StreamDecoder*;
  static constexpr auto self = [](void* blocks) { return static_cast<FlacBlocks*>(blocks); };
  if (!decoder_) throw std::bad_alloc();
  file_.seek(0, SEEK_SET);
  FLAC__stream_decoder_set_metadata_respond(decoder_.get(), FLAC__METADATA_TYPE_VORBIS_COMMENT);
  const auto status = FLAC__stream_decoder_init_stream(
      decoder_.get(),
      [](Stream, FLAC__byte* target, std::size_t* size, void* blocks) {
        *size = self(blocks)->file_.read(target, static_cast<std::int64_t>(*size));
        return *size > 0 ? FLAC__STREAM_DECODER_READ_STATUS_CONTINUE
                         : FLAC__STREAM_DECODER_READ_STATUS_END_OF_STREAM;
      },
      [](Stream, FLAC__uint64 offset, void* blocks) {
        return self(blocks)->file_.seek(static_cast<std::int64_t>(offset), SEEK_SET) < 0
                   ? FLAC__STREAM_DECODER_SEEK_STATUS_ERROR
                   : FLAC__STREAM_DECODER_SEEK_STATUS_OK;
      },
      [](Stream, FLAC__uint64* offset, void* blocks) {
        *offset = self(blocks)->file_.position();
        return FLAC__STREAM_DECODER_TELL_STATUS_OK;
      },
      [](Stream, FLAC__uint64* size, void* blocks) {
        *size = self(blocks)->file_.size();
        return FLAC__STREAM_DECODER_LENGTH_STATUS_OK;
      },
      [](Stream, void* blocks) -> FLAC__bool {
        return self(blocks)->file_.position() >= self(blocks)->file_.size() ? 1 : 0;
      },
      [](Stream, const FLAC__Frame* frame, const FLAC__int32* const* channels, void* blocks) {
        self(blocks)->take_block(*frame, channels);
        return FLAC__STREAM_DECODER_WRITE_STATUS_CONTINUE;
      },
      [](Stream, const FLAC__StreamMetadata* metadata, void* blocks) {
        self(blocks)->take_metadata(*metadata);
      },
      [](Stream, FLAC__StreamDecoderErrorStatus, void* blocks) {
        self(blocks)->block_.after_junk = true;
      },
      this);
  if (status != FLAC__STREAM_DECODER_INIT_STATUS_OK ||
      FLAC__stream_decoder_process_until_end_of_metadata(decoder_.get()) == 0)
    header_ = {};
  file_.check();
}

std::int64_t FlacBlocks::offset() const {
  FLAC__uint64 offset = 0;
  FLAC__stream_decoder_get_decode_position(decoder_.get(), &offset);
  return static_cast<std::int64_t>(offset);
}

bool FlacBlocks::next() {
  written_ = 0;
  block_.after_junk = false;
  while (written_ == 0 &&
         FLAC__stream_decoder_get_state(decoder_.get()) < FLAC__STREAM_DECODER_END_OF_STREAM &&
         FLAC__stream_decoder_process_single(decoder_.get()) != 0) {
  }
  file_.check();
  return written_ > 0;
}

bool FlacBlocks::next_from(std::int64_t offset) {
  FLAC__stream_decoder_flush(decoder_.get());
  file_.seek(offset, SEEK_SET);
  return next();
}

bool FlacBlocks::find(std::int64_t frame) {
  written_ = 0;
  const bool found = FLAC__stream_decoder_seek_absolute(decoder_.get(), frame) != 0;
  file_.check();
  block_.after_junk = false;
  return found && written_ == 1 && block_.number == frame;
}

void FlacBlocks::take_block(const FLAC__Frame& frame, const FLAC__int32* const* channels) {
  // The library first makes up silent blocks for missing ones.
  block_.after_gap = ++written_ > 1;
  block_.number = static_cast<std::int64_t>(frame.header.number.sample_number);
  block_.rate = frame.header.sample_rate;
  block_.bits = frame.header.bits_per_sample;
  const std::int64_t count = block_.frames = frame.header.blocksize;
  const std::int64_t width = block_.channels = frame.header.channels;
  const float scale = std::ldexp(1.0F, 1 - static_cast<int>(block_.bits));
  block_.samples.resize(count * width);
  for (std::int64_t channel = 0; channel < width; ++channel) {
    float* const target = block_.samples.data() + channel;
    for (std::int64_t i = 0; i < count; ++i)
      target[i * width] = static_cast<float>(channels[channel][i]) * scale;
  }
}

void FlacBlocks::take_metadata(const FLAC__StreamMetadata& metadata) {
  if (metadata.type == FLAC__METADATA_TYPE_STREAMINFO) {
    const FLAC__StreamMetadata_StreamInfo& info = metadata.data.stream_info;
    header_ = {.rate = info.sample_rate,
               .channels = info.channels,
               .frames = static_cast<std::int64_t>(info.total_samples),
               .exact_crops = true,
               .bits = info.bits_per_sample,
               .speakers = usual_speakers(info.channels)};
  } else if (const int found = FLAC__metadata_object_vorbiscomment_find_entry_from(
                 &metadata, 0, flac_speakers_tag);
             found >= 0) {
    const auto* tag =
        reinterpret_cast<const char*>(metadata.data.vorbis_comment.comments[found].entry);
    const auto mask = std::strtoul(tag + std::strlen(flac_speakers_tag) + 1, nullptr, 16);
    header_.speakers = fitting_speakers(mask, header_.channels);
  }
}

}  // namespace flowrun
