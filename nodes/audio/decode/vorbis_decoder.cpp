#define OV_EXCLUDE_STATIC_CALLBACKS
#include <vorbis/vorbisfile.h>

#include <algorithm>
#include <cerrno>

#include "nodes/audio/decode/containers.h"
#include "nodes/audio/decode/file_cache.h"
#include "nodes/audio/decode/formats.h"

namespace flowrun {
namespace {

struct VorbisEnding {
  bool complete = false;

  static std::size_t cost() { return 1; }
};

ov_callbacks vorbis_io() {
  return {
      .read_func = [](void* target, std::size_t size, std::size_t count,
                      void* file) -> std::size_t {
        const auto bytes = static_cast<std::int64_t>(size * count);
        const std::int64_t got = static_cast<FileCursor*>(file)->read(target, bytes);
        errno = 0;  // The library looks at it to tell the end from a failure.
        return static_cast<std::size_t>(got) / size;
      },
      .seek_func =
          [](void* file, ogg_int64_t offset, int whence) {
            return static_cast<FileCursor*>(file)->seek(offset, whence) < 0 ? -1 : 0;
          },
      .tell_func = [](void* file) -> long { return static_cast<FileCursor*>(file)->position(); }};
}

class VorbisDecoder : public Decoder {
 public:
  explicit VorbisDecoder(FileCursor file) : file_(std::move(file)) {}
  VorbisDecoder(const VorbisDecoder&) = delete;
  VorbisDecoder& operator=(const VorbisDecoder&) = delete;
  ~VorbisDecoder() override { ov_clear(&stream_); }

  /// False if this is no file for libvorbisfile.
  bool open() {
    const int status = ov_open_callbacks(&file_, &stream_, nullptr, 0, vorbis_io());
    file_.check();
    if (status != 0) return false;
    format_ = {.rate = ov_info(&stream_, 0)->rate,
               .channels = ov_info(&stream_, 0)->channels,
               .frames = ov_pcm_total(&stream_, -1),
               .exact_crops = true};
    check_format(format_);
    for (int link = 1; link < ov_streams(&stream_); ++link) {
      const vorbis_info* const info = ov_info(&stream_, link);
      if (info->rate != format_.rate || info->channels != format_.channels) throw_format_changes();
    }
    static FileCache<VorbisEnding> endings(50'000);
    const auto find_ending = [this] { return VorbisEnding{find_ogg_ending(file_).complete}; };
    if (!endings.get(file_.identity(), find_ending)->complete) {
      format_.flaw = truncation_flaw(format_);
    }
    return true;
  }

  [[nodiscard]] AudioFormat format() const override { return format_; }

  void read(std::int64_t start, std::span<float> frames) override {
    constexpr std::int64_t block = 8192;
    const std::int64_t count = std::ssize(frames) / format_.channels;
    std::int64_t done = 0;
    const bool found = ov_pcm_seek(&stream_, start) == 0 && ov_pcm_tell(&stream_) == start;
    while (found && done < count) {
      float** planar = nullptr;
      const std::int64_t got = ov_read_float(
          &stream_, &planar, static_cast<int>(std::min(block, count - done)), nullptr);
      if (got <= 0) break;
      for (std::int64_t channel = 0; channel < format_.channels; ++channel) {
        float* const target = frames.data() + (done * format_.channels) + channel;
        for (std::int64_t i = 0; i < got; ++i) target[i * format_.channels] = planar[channel][i];
      }
      done += got;
    }
    file_.check();
    if (done < count) throw_damaged(format_, start + done);
    ogg_to_wav_order(frames, format_.channels);
  }

 private:
  FileCursor file_;
  OggVorbis_File stream_ = {};
  AudioFormat format_;
};

}  // namespace

std::unique_ptr<Decoder> open_with_vorbisfile(const FileCursor& file) {
  auto decoder = std::make_unique<VorbisDecoder>(file);
  return decoder->open() ? std::move(decoder) : nullptr;
}

}  // namespace flowrun
