#include "nodes/audio/formats/encode.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <exception>

#include "nodes/audio/formats/sound_file.h"
#include "nodes/audio/signal/limits.h"
#include "nodes/audio/signal/speakers.h"
#include "runtime/node.h"

namespace flowrun {

/// libsndfile calls from C, so a failure waits here until it has returned.
struct EncodedBytes {
  AudioEncoder::WriteAt write;
  sf_count_t size = 0;
  sf_count_t position = 0;
  std::exception_ptr failure = {};
};

namespace {

SF_VIRTUAL_IO encoded_bytes_io() {
  SF_VIRTUAL_IO io{};
  io.get_filelen = [](void* file) { return static_cast<EncodedBytes*>(file)->size; };
  io.tell = [](void* file) { return static_cast<EncodedBytes*>(file)->position; };
  io.seek = [](sf_count_t offset, int whence, void* stream) {
    EncodedBytes& file = *static_cast<EncodedBytes*>(stream);
    if (whence == SEEK_CUR) offset += file.position;
    if (whence == SEEK_END) offset += file.size;
    return file.position = offset;
  };
  io.write = [](const void* source, sf_count_t count, void* stream) -> sf_count_t {
    EncodedBytes& file = *static_cast<EncodedBytes*>(stream);
    try {
      file.write(file.position,
                 {static_cast<const char*>(source), static_cast<std::size_t>(count)});
    } catch (...) {
      file.failure = std::current_exception();
      return 0;
    }
    file.position += count;
    file.size = std::max(file.size, file.position);
    return count;
  };
  return io;
}

int sndfile_format(const AudioEncoding& encoding, std::int64_t samples, bool has_speakers) {
  constexpr std::int64_t most_wav_bytes = 4'000'000'000;
  int wav = has_speakers ? SF_FORMAT_WAVEX : SF_FORMAT_WAV;
  if (samples == 0 || samples * encoding.bits / 8 > most_wav_bytes) wav = SF_FORMAT_RF64;
  if (encoding.is_stream) wav = SF_FORMAT_RAW | SF_ENDIAN_LITTLE;
  if (encoding.bits == 32) return wav | SF_FORMAT_FLOAT;
  return (encoding.format == "flac" ? SF_FORMAT_FLAC : wav) |
         (encoding.bits == 24 ? SF_FORMAT_PCM_24 : SF_FORMAT_PCM_16);
}

/// libsndfile writes only tags that it knows, so a comment goes out with its start replaced.
void tag_flac_speakers(SNDFILE* file, EncodedBytes& bytes, std::uint32_t speakers) {
  const std::string tag = fmt::format("{}=0x{:04X}", flac_speakers_tag, speakers);
  const std::string rest = tag.substr(std::string_view("comment=").size());
  sf_set_string(file, SF_STR_COMMENT, rest.c_str());
  bytes.write = [write = bytes.write, tag, rest](std::int64_t offset, std::string_view piece) {
    std::string changed(piece);
    if (piece.ends_with(rest)) changed.replace(piece.size() - tag.size(), tag.size(), tag);
    write(offset, changed);
  };
}

/// With 0 `frames`, it claims the greatest length, as streams do.
std::string wav_header(std::int64_t rate, std::int64_t channels, std::int64_t bits,
                       std::int64_t frames) {
  constexpr std::int64_t greatest = 0xFFFFFFFF;
  constexpr std::int64_t rest_of_header = 36;
  const auto number = [](std::int64_t value, int bytes) {
    std::string text;
    for (int byte = 0; byte < bytes; ++byte, value /= 256) text += static_cast<char>(value % 256);
    return text;
  };
  const std::int64_t frame_bytes = channels * bits / 8;
  const std::int64_t size = frames > 0 ? std::min(greatest, frames * frame_bytes) : greatest;
  return "RIFF" + number(std::min(greatest, size + rest_of_header), 4) + "WAVEfmt " +
         number(16, 4) + number(bits == 32 ? 3 : 1, 2) + number(channels, 2) + number(rate, 4) +
         number(rate * frame_bytes, 4) + number(frame_bytes, 2) + number(bits, 2) + "data" +
         number(size, 4);
}

/// Rounds here, since libsndfile's own scaling does not give back the integers that it read.
sf_count_t write_frames(SNDFILE* file, const Tensor& frames, std::int64_t bits) {
  if (bits == 32) return sf_writef_float(file, frames.data_ptr<float>(), frames.size(0));
  const double full_scale = std::exp2(bits - 1);
  const Tensor whole = (frames * full_scale).round_().clamp_(-full_scale, full_scale - 1);
  const Tensor left_aligned = whole.mul_(std::exp2(32 - bits)).to(at::kInt);
  return sf_writef_int(file, left_aligned.data_ptr<int>(), frames.size(0));
}

}  // namespace

AudioEncoding AudioEncoding::holding(std::string format, std::int64_t bits) {
  const std::int64_t most = format == "flac" ? 24 : 32;
  return {std::move(format), std::clamp<std::int64_t>((bits + 7) / 8 * 8, 16, most)};
}

struct AudioEncoder::Output {
  EncodedBytes bytes;
  std::int64_t bits;
  std::string refusal;
  SoundFile file = {nullptr, sf_close};

  void check(bool succeeded) const {
    if (bytes.failure) std::rethrow_exception(bytes.failure);
    if (!succeeded) throw BadItem(refusal);
  }
};

AudioEncoder::AudioEncoder(WriteAt write, std::int64_t channels, std::int64_t frames,
                           std::int64_t rate, const AudioEncoding& encoding)
    : output_(new Output{{std::move(write)},
                         encoding.bits,
                         fmt::format("a {} file cannot hold {} channels at {} Hz", encoding.format,
                                     channels, rate)}) {
  const std::uint32_t speakers = fitting_speakers(encoding.speakers, channels);
  if (encoding.is_stream)
    output_->bytes.write(0, wav_header(rate, channels, encoding.bits, frames));
  SF_INFO info{.samplerate = static_cast<int>(rate),
               .channels = static_cast<int>(channels),
               .format = sndfile_format(encoding, channels * frames, speakers != 0)};
  output_->file = open_sound_file(encoded_bytes_io(), &output_->bytes, SFM_WRITE, info);
  output_->check(output_->file != nullptr);
  if (frames == 0) sf_command(output_->file.get(), SFC_RF64_AUTO_DOWNGRADE, nullptr, SF_TRUE);
  // That chunk holds the time of writing.
  sf_command(output_->file.get(), SFC_SET_ADD_PEAK_CHUNK, nullptr, SF_FALSE);
  if (encoding.format == "flac" && speakers != usual_speakers(channels)) {
    tag_flac_speakers(output_->file.get(), output_->bytes, speakers);
  } else if (speakers != 0) {
    write_speakers(output_->file.get(), speakers);
  }
}

AudioEncoder::~AudioEncoder() = default;

void AudioEncoder::add(const Tensor& samples) {
  constexpr std::int64_t block = 1 << 16;
  for (const Tensor& part : samples.detach().to(at::kCPU, at::kFloat).split(block, 1)) {
    const Tensor frames = at::nan_to_num(part.t(), 0, 1, -1).contiguous();
    output_->check(write_frames(output_->file.get(), frames, output_->bits) == frames.size(0));
  }
}

void AudioEncoder::finish() {
  output_->file.reset();
  output_->check(true);
}

std::string encode_audio(const Tensor& samples, std::int64_t rate, const AudioEncoding& encoding) {
  check_item_size(samples.size(0), samples.size(1));
  std::string file;
  const auto write = [&](std::int64_t offset, std::string_view bytes) {
    file.resize(std::max(file.size(), offset + bytes.size()));
    file.replace(offset, bytes.size(), bytes);
  };
  AudioEncoder encoder(write, samples.size(0), samples.size(1), rate, encoding);
  encoder.add(samples);
  encoder.finish();
  return file;
}

}  // namespace flowrun
