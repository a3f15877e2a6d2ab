#include "nodes/audio/formats/ogg_stream.h"

#include <cstdio>
#include <new>

namespace flowrun {

OggPages::OggPages(FileCursor file) : file_(std::move(file)) {
  ogg_sync_init(&sync_);
  seek(0);
}

OggPages::~OggPages() { ogg_sync_clear(&sync_); }

void OggPages::seek(std::int64_t offset) {
  ogg_sync_reset(&sync_);
  end_ = file_.seek(offset, SEEK_SET);
}

bool OggPages::next() {
  constexpr std::int64_t block = 1 << 14;
  while (true) {
    const std::int64_t advance = ogg_sync_pageseek(&sync_, &page_);
    end_ += advance < 0 ? -advance : advance;
    if (advance > 0) return true;
    if (advance < 0) continue;
    char* const buffer = ogg_sync_buffer(&sync_, block);
    if (buffer == nullptr) throw std::bad_alloc();
    const std::int64_t got = file_.read(buffer, block);
    file_.check();
    if (got == 0) return false;
    ogg_sync_wrote(&sync_, got);
  }
}

OggStream::OggStream(ogg_page& first) {
  if (ogg_stream_init(&state_, ogg_page_serialno(&first)) != 0) throw std::bad_alloc();
  ogg_packet packet;
  if (ogg_stream_pagein(&state_, &first) != 0 || ogg_stream_packetout(&state_, &packet) != 1)
    return;
  codec_ = open_vorbis_codec(packet);
  if (!codec_) codec_ = open_opus_codec(packet);
}

OggStream::~OggStream() { ogg_stream_clear(&state_); }

bool OggStream::add(ogg_page& page) {
  if (ogg_stream_pagein(&state_, &page) != 0) return false;
  ogg_packet packet;
  while (is_usable() && !has_headers()) {
    const int status = ogg_stream_packetout(&state_, &packet);
    if (status == 0) break;
    if (status < 0 || !codec_->read_header(packet)) codec_.reset();
    ++headers_;
  }
  return true;
}

OggStream::Next OggStream::next(ogg_packet& packet) {
  const int status = has_headers() ? ogg_stream_packetout(&state_, &packet) : 0;
  if (status == 0) return Next::none;
  return status > 0 ? Next::packet : Next::gap;
}

}  // namespace flowrun
