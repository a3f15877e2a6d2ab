#include "nodes/audio/formats/containers.h"

#include <algorithm>
#include <string>
#include <string_view>

namespace flowrun {
namespace {

std::int64_t little_endian(std::string_view bytes) {
  std::int64_t number = 0;
  for (; !bytes.empty(); bytes.remove_suffix(1)) {
    number = (number * 256) + static_cast<unsigned char>(bytes.back());
  }
  return number;
}

/// Where the content starts, after any ID3v2 tags and the zeros that may follow them.
std::int64_t skip_id3_tags(FileCursor& file) {
  constexpr std::int64_t header_size = 10;
  std::int64_t offset = 0;
  for (std::string header = file.bytes_at(0, header_size);
       header.size() == header_size && header.starts_with("ID3");
       header = file.bytes_at(offset, header_size)) {
    std::int64_t size = 0;
    for (const unsigned char seven_bits : header.substr(6))
      size = (size * 128) + (seven_bits % 128);
    const bool has_footer = (static_cast<unsigned char>(header[5]) & 0x10U) != 0;
    offset += header_size + size + (has_footer ? header_size : 0);
  }
  const std::size_t zeros = file.bytes_at(offset, 4096).find_first_not_of('\0');
  return zeros == std::string::npos ? offset : offset + static_cast<std::int64_t>(zeros);
}

bool starts_mpeg_frame(std::string_view bytes) {
  if (bytes.size() < 2 || bytes[0] != '\xFF') return false;
  const auto second = static_cast<unsigned char>(bytes[1]);
  // Layer 0 is AAC, and FF FE starts UTF-16 text far more often than a frame of layer I.
  return (second & 0xE0U) == 0xE0U && (second & 0x06U) != 0 && second != 0xFEU;
}

Codec codec_of_wav_tag(std::int64_t tag) {
  if (tag == 0x50 || tag == 0x55) return Codec::mpeg;
  const bool vorbis = (tag >= 0x674F && tag <= 0x6751) || (tag >= 0x676F && tag <= 0x6771);
  return vorbis ? Codec::ogg : Codec::other;
}

bool starts_chunk_or_tag(FileCursor& file, std::int64_t offset) {
  const std::string header = file.bytes_at(offset, 8);
  if (header.starts_with("ID3") || header.starts_with("TAG") || header.starts_with("APETAGEX")) {
    return true;
  }
  const auto is_letter = [](char byte) { return byte >= ' ' && byte <= '~'; };
  return header.size() == 8 && std::ranges::all_of(header.substr(0, 4), is_letter) &&
         !header.starts_with("RIFF") && offset + little_endian(header.substr(4)) <= file.size();
}

}  // namespace

Codec identify_codec(FileCursor& file) {
  const std::string head = file.bytes_at(skip_id3_tags(file), 64);
  if (starts_mpeg_frame(head)) return Codec::mpeg;
  if (head.starts_with("OggS")) return Codec::ogg;
  if (head.starts_with("fLaC")) return Codec::flac;
  const std::optional<WavData> wav = find_wav_data(file);
  return wav ? wav->codec : Codec::other;
}

std::optional<WavData> find_wav_data(FileCursor& file) {
  constexpr int max_chunks = 256;
  const std::string head = file.bytes_at(0, 12);
  if (!head.starts_with("RIFF") || !head.ends_with("WAVE")) return std::nullopt;
  WavData data;
  std::int64_t offset = 12;
  for (int chunk = 0; chunk < max_chunks && offset + 8 <= file.size(); ++chunk) {
    const std::string header = file.bytes_at(offset, 8);
    const std::int64_t size = little_endian(header.substr(4));
    const std::int64_t end = offset + 8 + size;
    if (header.starts_with("fmt ")) {
      data.codec = codec_of_wav_tag(little_endian(file.bytes_at(offset + 8, 2)));
    } else if (header.starts_with("data")) {
      data.start = offset + 8;
      data.declared = size;
      data.present = file.size() - data.start;
      // Not every writer pads a chunk to an even size.
      if (!starts_chunk_or_tag(file, end) && !starts_chunk_or_tag(file, end + (size % 2))) {
        data.unowned = std::max<std::int64_t>(0, file.size() - end);
      }
      return data;
    }
    offset = end + (size % 2);
  }
  return std::nullopt;
}

void hide_flac_length(FileCursor& file) {
  // The last 36 bits of these 5 bytes.
  const std::int64_t offset = skip_id3_tags(file) + 21;
  std::string bytes(5, '\0');
  bytes[0] = static_cast<char>(little_endian(file.bytes_at(offset, 1)) / 16 * 16);
  file.overlay(offset, bytes);
}

}  // namespace flowrun
