#pragma once

#include <ogg/ogg.h>

#include <cstdint>
#include <memory>

#include "nodes/audio/formats/ogg_codec.h"
#include "nodes/io/input_file.h"

namespace flowrun {

/// The whole, undamaged pages of a file.
class OggPages {
 public:
  explicit OggPages(FileCursor file);
  OggPages(const OggPages&) = delete;
  OggPages& operator=(const OggPages&) = delete;
  ~OggPages();

  void seek(std::int64_t offset);
  /// False at the end of the file.
  bool next();
  [[nodiscard]] ogg_page& page() { return page_; }
  [[nodiscard]] std::int64_t offset() const { return end_ - page_.header_len - page_.body_len; }

 private:
  FileCursor file_;
  ogg_sync_state sync_ = {};
  ogg_page page_ = {};
  std::int64_t end_ = 0;
};

/// The audio packets of one stream. Its headers go to the codec.
class OggStream {
 public:
  /// From the first page of a stream.
  explicit OggStream(ogg_page& first);
  OggStream(const OggStream&) = delete;
  OggStream& operator=(const OggStream&) = delete;
  ~OggStream();

  /// False for a stream that is neither Vorbis nor Opus, or whose headers are damaged.
  [[nodiscard]] bool is_usable() const { return codec_ != nullptr; }
  [[nodiscard]] bool has_headers() const { return codec_ && headers_ == codec_->facts().headers; }
  [[nodiscard]] OggCodec& codec() const { return *codec_; }

  /// False for a page of another stream.
  bool add(ogg_page& page);
  /// Before pages from another place.
  void restart() { ogg_stream_reset(&state_); }

  enum class Next { packet, none, gap };
  /// The packet lasts until the next page is added.
  Next next(ogg_packet& packet);

 private:
  ogg_stream_state state_ = {};
  std::unique_ptr<OggCodec> codec_;
  int headers_ = 1;
};

}  // namespace flowrun
