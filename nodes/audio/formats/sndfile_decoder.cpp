#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <string_view>
#include <vector>

#include "nodes/audio/formats/containers.h"
#include "nodes/audio/formats/formats.h"
#include "nodes/audio/formats/sound_file.h"
#include "nodes/audio/signal/speakers.h"

namespace flowrun {
namespace {

/// Writers to a pipe cannot go back to fill in a size, so they declare a huge one.
constexpr std::int64_t least_placeholder_size = 0x7F00'0000;

SF_VIRTUAL_IO cursor_io() {
  return {
      .get_filelen = [](void* file) -> sf_count_t {
        return static_cast<FileCursor*>(file)->size();
      },
      .seek = [](sf_count_t offset, int whence, void* file) -> sf_count_t {
        return static_cast<FileCursor*>(file)->seek(offset, whence);
      },
      .read = [](void* target, sf_count_t count, void* file) -> sf_count_t {
        return static_cast<FileCursor*>(file)->read(target, count);
      },
      .tell = [](void* file) -> sf_count_t { return static_cast<FileCursor*>(file)->position(); }};
}

/// libsndfile shortens a truncated file to what is there, and says so only in its log, in lines
/// such as "SSND : 48008 (should be 24008)".
bool log_tells_of_truncation(SNDFILE* handle) {
  std::array<char, 4096> buffer{};
  sf_command(handle, SFC_GET_LOG_INFO, buffer.data(), buffer.size());
  const std::string_view log(buffer.data());
  constexpr std::string_view marker = " (should be ";
  const auto number_at = [&](std::size_t offset) {
    std::int64_t number = 0;
    std::from_chars(log.data() + offset, log.data() + log.size(), number);
    return number;
  };
  for (auto at = log.find(marker, 1); at != std::string_view::npos; at = log.find(marker, at + 1)) {
    constexpr std::int64_t slack = 16;
    const std::int64_t declared = number_at(log.rfind(' ', at - 1) + 1);
    if (declared < least_placeholder_size && declared - slack > number_at(at + marker.size())) {
      return true;
    }
  }
  return false;
}

std::int64_t bits_of_coding(int coding) {
  switch (coding) {
    case SF_FORMAT_PCM_S8:
    case SF_FORMAT_PCM_U8:
    case SF_FORMAT_PCM_16:
    case SF_FORMAT_ALAC_16:
    case SF_FORMAT_ULAW:
    case SF_FORMAT_ALAW:
    case SF_FORMAT_IMA_ADPCM:
    case SF_FORMAT_MS_ADPCM:
    case SF_FORMAT_GSM610:
      return 16;
    case SF_FORMAT_PCM_24:
    case SF_FORMAT_ALAC_20:
    case SF_FORMAT_ALAC_24:
      return 24;
    default:
      return 32;
  }
}

class SndfileDecoder : public Decoder {
 public:
  SndfileDecoder(FileCursor file, std::string flaw)
      : file_(std::move(file)), format_{.flaw = std::move(flaw)} {}

  /// False if this is no file for libsndfile.
  bool open() {
    const std::optional<WavData> wav = find_wav_data(file_);
    if (wav && wav->declared == 0 && wav->unowned > 0) {
      // The recorder stopped before it filled in the size.
      file_.overlay(wav->start - 4, "\xFF\xFF\xFF\xFF");
    } else if (wav && wav->unowned > 0) {
      file_.end_at(wav->start + wav->declared);
    }
    if (!reopen() || is_compressed()) return false;
    format_.rate = info_.samplerate;
    format_.channels = info_.channels;
    format_.frames = info_.frames;
    check_format(format_);
    const int coding = info_.format & SF_FORMAT_SUBMASK;
    format_.bits = bits_of_coding(coding);
    format_.exact_crops = coding >= SF_FORMAT_PCM_S8 && coding <= SF_FORMAT_DOUBLE;
    const SpeakerOrder order = read_speakers(handle_.get(), format_.channels);
    format_.speakers = order.speakers;
    places_ = order.places;
    if (wav) {
      judge_sizes(*wav);
    } else if (log_tells_of_truncation(handle_.get())) {
      format_.flaw = truncation_flaw(format_);
    }
    return true;
  }

  [[nodiscard]] AudioFormat format() const override { return format_; }

  void read(std::int64_t start, std::span<float> frames) override {
    std::int64_t position = start;
    if (!seek(position)) {
      position = 0;
      if (!reopen()) throw_damaged(format_, 0);
    }
    position += discard(start - position);
    if (position != start) throw_damaged(format_, position);
    const std::int64_t count = std::ssize(frames) / format_.channels;
    const std::int64_t got = sf_readf_float(handle_.get(), frames.data(), count);
    file_.check();
    if (got != count || sf_error(handle_.get()) != 0) throw_damaged(format_, position + got);
    reorder_channels(frames, places_);
  }

 private:
  /// What the decoders for these kinds have refused goes to FFmpeg.
  [[nodiscard]] bool is_compressed() const {
    const int container = info_.format & SF_FORMAT_TYPEMASK;
    return container == SF_FORMAT_MPEG || container == SF_FORMAT_OGG || container == SF_FORMAT_FLAC;
  }

  bool reopen() {
    handle_.reset();
    file_.seek(0, SEEK_SET);
    info_ = {};
    handle_ = open_sound_file(cursor_io(), &file_, SFM_READ, info_);
    file_.check();
    fresh_ = true;
    return handle_ != nullptr;
  }

  /// Always on a fresh handle, so that what is read next does not depend on earlier reads.
  bool seek(std::int64_t frame) {
    if (!fresh_ && !reopen()) return false;
    fresh_ = false;
    return frame == 0 || sf_seek(handle_.get(), frame, SEEK_SET) == frame;
  }

  /// Decodes up to `count` frames, or to the first error, and returns how many.
  std::int64_t discard(std::int64_t count) {
    constexpr std::int64_t block = 4096;
    std::vector<float> scratch(std::min(block, count) * format_.channels);
    fresh_ = false;
    std::int64_t done = 0;
    while (done < count) {
      const sf_count_t got =
          sf_readf_float(handle_.get(), scratch.data(), std::min(block, count - done));
      done += got;
      if (got == 0 || sf_error(handle_.get()) != 0) break;
    }
    file_.check();
    return done;
  }

  void judge_sizes(const WavData& wav) {
    constexpr std::int64_t harmless_tail = 1024;
    if (wav.declared > wav.present && wav.declared < least_placeholder_size) {
      format_.flaw = truncation_flaw(format_);
    } else if (wav.declared > 0 && wav.unowned > harmless_tail) {
      format_.flaw = fmt::format(
          "its header leaves out the last {} bytes, which may be audio and are not read",
          wav.unowned);
    }
  }

  FileCursor file_;
  AudioFormat format_;
  SF_INFO info_ = {};
  SoundFile handle_{nullptr, sf_close};
  bool fresh_ = true;
  std::vector<int> places_;
};

}  // namespace

std::unique_ptr<Decoder> open_with_sndfile(const FileCursor& file, const std::string& flaw) {
  auto decoder = std::make_unique<SndfileDecoder>(file, flaw);
  return decoder->open() ? std::move(decoder) : nullptr;
}

}  // namespace flowrun
