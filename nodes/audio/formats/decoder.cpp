#include "nodes/audio/formats/decoder.h"

#include <fmt/format.h>

#include <algorithm>

#include "nodes/audio/formats/containers.h"
#include "nodes/audio/formats/formats.h"
#include "nodes/audio/formats/generated.h"
#include "nodes/audio/formats/segment_decoder.h"
#include "nodes/audio/signal/limits.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

bool holds_only_text(FileCursor& file) {
  return std::ranges::all_of(file.bytes_at(0, 4096), [](unsigned char byte) {
    return byte >= ' ' || byte == '\t' || byte == '\n' || byte == '\r';
  });
}

std::unique_ptr<Decoder> open_by_content(FileCursor file) {
  if (file.size() == 0) throw BadItem("empty file");
  std::unique_ptr<Decoder> decoder;
  switch (identify_codec(file)) {
    case Codec::mpeg:
      decoder = open_with_mpg123(file);
      break;
    case Codec::flac:
      decoder = open_flac(file);
      break;
    case Codec::ogg:
      decoder = open_ogg(file);
      break;
    case Codec::other:
      decoder = open_with_sndfile(file);
      break;
  }
  if (decoder) return decoder;
  if (holds_only_text(file)) throw BadItem("not audio: the file holds text");
  return open_with_ffmpeg(file);
}

double seconds_at(const AudioFormat& format, std::int64_t frame) {
  return static_cast<double>(frame) / static_cast<double>(format.rate);
}

}  // namespace

void check_format(const AudioFormat& format) {
  if (format.rate < min_sample_rate || format.rate > max_sample_rate) {
    throw BadItem(fmt::format("its sample rate of {} Hz is outside the limits, {} to {} Hz",
                              format.rate, min_sample_rate, max_sample_rate));
  }
  if (format.channels > max_audio_channels) {
    throw BadItem(fmt::format("it has {} channels, and the limit is {}", format.channels,
                              max_audio_channels));
  }
}

std::string truncation_flaw(const AudioFormat& format) {
  return fmt::format("truncated or damaged: only {:.2f} s of it can be read",
                     seconds_at(format, format.frames));
}

void throw_damaged(const AudioFormat& format, std::int64_t frame) {
  throw BadItem(fmt::format("damaged: decoding fails near {:.2f} s", seconds_at(format, frame)));
}

void throw_format_changes() {
  throw BadItem("its sample rate or number of channels changes on the way; split the file there");
}

std::unique_ptr<Decoder> open_audio(const std::string& path) {
  if (path.starts_with(builtin_prefix)) {
    return open_generated_clip(std::string_view(path).substr(builtin_prefix.size()));
  }
  std::unique_ptr<Decoder> decoder = open_by_content(FileCursor(InputFile::open(path)));
  if (decoder->format().frames <= 0) throw BadItem("no samples: the file has only a header");
  const std::optional<Segment> segment = split_segment_path(path).segment;
  return segment ? open_segment(std::move(decoder), *segment) : std::move(decoder);
}

}  // namespace flowrun
