#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <string_view>
#include <vector>

#include "nodes/audio/decode/containers.h"
#include "nodes/audio/decode/decoded_file.h"
#include "nodes/audio/decode/file_cache.h"
#include "nodes/audio/decode/formats.h"
#include "nodes/audio/decode/sound_file.h"

namespace flowrun {
namespace {

/// Writers to a pipe cannot go back to fill in a size, so they declare a huge one.
constexpr std::int64_t least_placeholder_size = 0x7F00'0000;

struct StreamFacts {
  std::int64_t frames = 0;
  bool truncated = false;
  bool understated = false;
  bool seeks_exactly = true;

  static std::size_t cost() { return 1; }
};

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
    if (!reopen() || container() == SF_FORMAT_MPEG) return false;
    format_.rate = info_.samplerate;
    format_.channels = info_.channels;
    format_.frames = info_.frames;
    check_format(format_);
    const int coding = info_.format & SF_FORMAT_SUBMASK;
    format_.bits = bits_of_coding(coding);
    format_.exact_crops = coding >= SF_FORMAT_PCM_S8 && coding <= SF_FORMAT_DOUBLE;
    if (container() == SF_FORMAT_OGG && find_ogg_ending(file_).other_stream) return false;

    if (container() == SF_FORMAT_FLAC || container() == SF_FORMAT_OGG) {
      static FileCache<StreamFacts> known(50'000);
      const auto facts = known.get(file_.identity(), [this] {
        StreamFacts found = measure();
        found.seeks_exactly = container() != SF_FORMAT_OGG || !opus_uses_silk(file_);
        return found;
      });
      seeks_exactly_ = facts->seeks_exactly;
      format_.frames = facts->frames;
      if (facts->truncated) format_.flaw = truncation_flaw(format_);
      if (facts->understated) {
        format_.flaw = "its header leaves out its end, which is read all the same";
        hide_flac_length(file_);
        fresh_ = false;
      }
    } else if (wav) {
      judge_sizes(*wav);
    } else if (log_tells_of_truncation(handle_.get())) {
      format_.flaw = truncation_flaw(format_);
    }
    return true;
  }

  [[nodiscard]] AudioFormat format() const override { return format_; }

  void read(std::int64_t start, std::span<float> frames) override {
    constexpr std::int64_t seconds_worth_keeping = 30;
    const bool is_ogg = container() == SF_FORMAT_OGG;
    if (!seeks_exactly_ && start > seconds_worth_keeping * format_.rate) {
      FileCursor decoded(decode_once(file_, [this] { return decode_whole(); })->samples);
      decoded.seek(start * format_.channels * sample_bytes, SEEK_SET);
      decoded.read(frames.data(), std::ssize(frames) * sample_bytes);
      decoded.check();
    } else {
      // An Opus decoder forgets slowly that it did not start at the beginning.
      const std::int64_t warm_up = is_ogg ? std::min(start, format_.rate) : 0;
      decode(seeks_exactly_ ? start - warm_up : 0, start, frames);
    }
    if (is_ogg) ogg_to_wav_order(frames, format_.channels);
  }

 private:
  static constexpr std::int64_t sample_bytes = sizeof(float);

  /// Starts decoding at `position`, and keeps what comes from `start` on.
  void decode(std::int64_t position, std::int64_t start, std::span<float> frames) {
    if (!seek(position)) {
      position = 0;
      if (!reopen()) throw_damaged(format_, 0);
    }
    position += discard(start - position);
    if (position != start) throw_damaged(format_, position);
    decode_next(start, frames);
  }

  void decode_next(std::int64_t position, std::span<float> frames) {
    const std::int64_t count = std::ssize(frames) / format_.channels;
    const std::int64_t got = sf_readf_float(handle_.get(), frames.data(), count);
    file_.check();
    if (got != count || sf_error(handle_.get()) != 0) throw_damaged(format_, position + got);
  }

  DecodedFile decode_whole() {
    constexpr std::int64_t block = 1 << 14;
    check_decoded_bytes(std::min(format_.frames, max_decoded_bytes) * format_.channels *
                        sample_bytes);
    DecodedFile decoded{make_scratch_file()};
    if (!seek(0)) throw_damaged(format_, 0);
    std::vector<float> frames;
    for (std::int64_t done = 0; done < format_.frames; done += block) {
      frames.resize(std::min(block, format_.frames - done) * format_.channels);
      decode_next(done, frames);
      const std::int64_t bytes = std::ssize(frames) * sample_bytes;
      if (const auto written = ::write(decoded.samples->descriptor(), frames.data(), bytes);
          written != bytes) {
        throw_io_error("cannot decode it into the temporary folder", written < 0 ? errno : ENOSPC);
      }
    }
    return decoded;
  }

  [[nodiscard]] int container() const { return info_.format & SF_FORMAT_TYPEMASK; }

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

  /// How many of the two frames from there on can be read, whatever the header claims.
  [[nodiscard]] std::int64_t frames_from(std::int64_t frame) const {
    SndfileDecoder probe(file_, {});
    if (container() == SF_FORMAT_FLAC) hide_flac_length(probe.file_);
    probe.format_ = format_;
    return probe.reopen() && probe.seek(frame) ? probe.discard(2) : 0;
  }

  /// Believes the header if its last frame can be read, and otherwise counts.
  StreamFacts measure() {
    const std::int64_t claimed = info_.frames;
    const bool claims = claimed > 0 && claimed != SF_COUNT_MAX;
    const bool cut = container() == SF_FORMAT_OGG && !find_ogg_ending(file_).complete;
    const std::int64_t found = claims ? frames_from(claimed - 1) : 0;
    const bool understated = found > 1 && container() == SF_FORMAT_FLAC;
    if (found > 0 && !understated) return {claimed, cut};
    if (understated) hide_flac_length(file_);
    if (!reopen()) throw_damaged(format_, 0);
    const std::int64_t counted = discard(SF_COUNT_MAX);
    return {counted, cut || (claims && counted < claimed) || sf_error(handle_.get()) != 0,
            understated};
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
  bool seeks_exactly_ = true;
};

}  // namespace

std::unique_ptr<Decoder> open_with_sndfile(const FileCursor& file, const std::string& flaw) {
  auto decoder = std::make_unique<SndfileDecoder>(file, flaw);
  return decoder->open() ? std::move(decoder) : nullptr;
}

}  // namespace flowrun
