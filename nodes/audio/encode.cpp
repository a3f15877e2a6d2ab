#include "nodes/audio/encode.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "nodes/audio/decode/sound_file.h"
#include "nodes/audio/limits.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

struct MemoryFile {
  std::string bytes;
  sf_count_t position = 0;
};

SF_VIRTUAL_IO memory_io() {
  SF_VIRTUAL_IO io{};
  io.get_filelen = [](void* file) -> sf_count_t {
    return std::ssize(static_cast<MemoryFile*>(file)->bytes);
  };
  io.tell = [](void* file) { return static_cast<MemoryFile*>(file)->position; };
  io.seek = [](sf_count_t offset, int whence, void* stream) {
    MemoryFile& file = *static_cast<MemoryFile*>(stream);
    if (whence == SEEK_CUR) offset += file.position;
    if (whence == SEEK_END) offset += std::ssize(file.bytes);
    return file.position = offset;
  };
  io.write = [](const void* source, sf_count_t count, void* stream) {
    MemoryFile& file = *static_cast<MemoryFile*>(stream);
    file.bytes.resize(std::max<sf_count_t>(std::ssize(file.bytes), file.position + count));
    std::memcpy(&file.bytes[file.position], source, count);
    file.position += count;
    return count;
  };
  return io;
}

int sndfile_format(const AudioEncoding& encoding) {
  if (encoding.bits == 32) return SF_FORMAT_WAV | SF_FORMAT_FLOAT;
  return (encoding.format == "flac" ? SF_FORMAT_FLAC : SF_FORMAT_WAV) |
         (encoding.bits == 24 ? SF_FORMAT_PCM_24 : SF_FORMAT_PCM_16);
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

std::string encode_audio(const Tensor& samples, std::int64_t rate, const AudioEncoding& encoding) {
  constexpr std::int64_t block = 1 << 16;
  check_item_size(samples.size(0), samples.size(1));
  const auto refuse = [&] {
    throw BadItem(fmt::format("a {} file cannot hold {} channels at {} Hz", encoding.format,
                              samples.size(0), rate));
  };
  MemoryFile memory;
  SF_INFO info{.samplerate = static_cast<int>(rate),
               .channels = static_cast<int>(samples.size(0)),
               .format = sndfile_format(encoding)};
  SoundFile file = open_sound_file(memory_io(), &memory, SFM_WRITE, info);
  if (!file) refuse();
  // That chunk holds the time of writing.
  sf_command(file.get(), SFC_SET_ADD_PEAK_CHUNK, nullptr, SF_FALSE);
  for (const Tensor& part : samples.detach().to(at::kCPU, at::kFloat).split(block, 1)) {
    const Tensor frames = at::nan_to_num(part.t(), 0, 1, -1).contiguous();
    if (write_frames(file.get(), frames, encoding.bits) != frames.size(0)) refuse();
  }
  file.reset();
  return std::move(memory.bytes);
}

}  // namespace flowrun
