#include <mpg123.h>

#include <algorithm>
#include <vector>

#include "nodes/audio/formats/file_cache.h"
#include "nodes/audio/formats/formats.h"

namespace flowrun {
namespace {

/// What one pass over the frame headers finds. With it, a seek costs the same anywhere.
struct MpegScan {
  AudioFormat format;     ///< Without a rate if the file holds no MPEG audio.
  std::int64_t lead = 0;  ///< Decoded frames before the recording starts.
  int warm_up = 0;        ///< MPEG frames that a frame may depend on.
  std::vector<off_t> index;
  off_t index_step = 0;

  [[nodiscard]] std::size_t cost() const { return 256 + (index.size() * sizeof(off_t)); }
};

using MpegHandle = std::unique_ptr<mpg123_handle, decltype(&mpg123_delete)>;

/// Null if the file does not start with MPEG audio.
MpegHandle open_mpeg_stream(FileCursor& file, int warm_up) {
  MpegHandle handle(mpg123_new(nullptr, nullptr), mpg123_delete);
  if (!handle) throw std::bad_alloc();
  mpg123_handle* const stream = handle.get();
  // The encoder's delay and padding are cut here: the library's own cut changes with a scan.
  mpg123_param(stream, MPG123_REMOVE_FLAGS, MPG123_GAPLESS | MPG123_AUTO_RESAMPLE, 0);
  mpg123_param(stream, MPG123_ADD_FLAGS, MPG123_QUIET | MPG123_FORCE_FLOAT | MPG123_SKIP_ID3V2, 0);
  mpg123_param(stream, MPG123_RESYNC_LIMIT, -1, 0);
  mpg123_param(stream, MPG123_PREFRAMES, warm_up, 0);
  mpg123_replace_reader_handle(
      stream,
      [](void* from, void* target, std::size_t count) -> ssize_t {
        return static_cast<FileCursor*>(from)->read(target, static_cast<std::int64_t>(count));
      },
      [](void* from, off_t offset, int whence) -> off_t {
        return static_cast<FileCursor*>(from)->seek(offset, whence);
      },
      nullptr);
  file.seek(0, SEEK_SET);
  const bool opened = mpg123_open_handle(stream, &file) == MPG123_OK &&
                      mpg123_getformat(stream, nullptr, nullptr, nullptr) == MPG123_OK;
  file.check();
  if (!opened) handle.reset();
  return handle;
}

/// A frame may keep its data in earlier ones: up to 511 bytes back in MPEG-1 and 255 in the later
/// versions, whose smallest frames have room for 60 bytes, or 11 in mono and 3 in stereo.
int mpeg_warm_up(const mpg123_frameinfo& info) {
  constexpr int filter_memory = 3;
  if (info.version == MPG123_1_0) return 9 + filter_memory;
  return (info.mode == MPG123_M_MONO ? 24 : 85) + filter_memory;
}

std::int64_t mpeg_state(mpg123_handle* stream, mpg123_state key) {
  long value = -1;
  mpg123_getstate(stream, key, &value, nullptr);
  return value;
}

MpegScan scan_mpeg(FileCursor file) {
  const MpegHandle handle = open_mpeg_stream(file, 0);
  mpg123_handle* const stream = handle.get();
  mpg123_frameinfo info{};
  if (!handle || mpg123_info(stream, &info) != MPG123_OK) return {};
  const std::int64_t claimed = mpg123_length(stream);
  const std::int64_t delay = mpeg_state(stream, MPG123_ENC_DELAY);
  const std::int64_t padding = mpeg_state(stream, MPG123_ENC_PADDING);
  const bool scanned = mpg123_scan(stream) == MPG123_OK;
  file.check();
  if (!scanned) return {};

  MpegScan scan{.format = {.rate = info.rate, .channels = info.mode == MPG123_M_MONO ? 1 : 2},
                .warm_up = mpeg_warm_up(info)};
  const std::int64_t found = mpg123_length(stream);
  std::int64_t end = found;
  if (delay >= 0) {
    const std::int64_t decoder_delay = mpeg_state(stream, MPG123_DEC_DELAY);
    scan.lead = delay + decoder_delay;
    if (found == claimed) end = std::min(found, found - padding + decoder_delay);
  }
  scan.format.frames = std::max<std::int64_t>(0, end - scan.lead);
  // Without a Xing header, the claim is only a guess from the file's size.
  const bool has_header = delay >= 0 || info.vbr != MPG123_CBR;
  if (has_header && found + mpg123_spf(stream) < claimed) {
    scan.format.flaw = truncation_flaw(scan.format);
  }

  off_t* offsets = nullptr;
  std::size_t count = 0;
  mpg123_index(stream, &offsets, &scan.index_step, &count);
  scan.index.assign(offsets, offsets + count);
  return scan;
}

class Mpg123Decoder : public Decoder {
 public:
  Mpg123Decoder(FileCursor file, std::shared_ptr<const MpegScan> scan)
      : file_(std::move(file)), scan_(std::move(scan)) {}

  [[nodiscard]] AudioFormat format() const override { return scan_->format; }

  void read(std::int64_t start, std::span<float> frames) override {
    const MpegHandle handle = open_mpeg_stream(file_, scan_->warm_up);
    if (!handle) throw_damaged(scan_->format, 0);
    std::vector<off_t> index = scan_->index;
    mpg123_set_index(handle.get(), index.data(), scan_->index_step, index.size());
    const off_t target = start + scan_->lead;
    std::size_t bytes = 0;
    int status = MPG123_ERR;
    if (mpg123_seek(handle.get(), target, SEEK_SET) == target) {
      status = mpg123_read(handle.get(), frames.data(), frames.size_bytes(), &bytes);
    }
    file_.check();
    // Joined files may change their format on the way, and a seek can pass over the change.
    long rate = 0;
    int channels = 0;
    mpg123_getformat(handle.get(), &rate, &channels, nullptr);
    if (status == MPG123_NEW_FORMAT ||
        (rate != 0 && (rate != scan_->format.rate || channels != scan_->format.channels))) {
      throw_format_changes();
    }
    if (bytes != frames.size_bytes()) {
      const auto samples = static_cast<std::int64_t>(bytes / sizeof(float));
      throw_damaged(scan_->format, start + (samples / scan_->format.channels));
    }
  }

 private:
  FileCursor file_;
  std::shared_ptr<const MpegScan> scan_;
};

}  // namespace

std::unique_ptr<Decoder> open_with_mpg123(const FileCursor& file) {
  static FileCache<MpegScan> scans(std::size_t{32} << 20U);
  auto scan = scans.get(file.identity(), [&] { return scan_mpeg(file); });
  if (scan->format.rate == 0) return nullptr;
  return std::make_unique<Mpg123Decoder>(file, std::move(scan));
}

}  // namespace flowrun
