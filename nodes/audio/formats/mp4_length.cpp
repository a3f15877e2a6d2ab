#include "nodes/audio/formats/mp4_length.h"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <string_view>
#include <vector>

namespace flowrun {
namespace {

/// The content of one of MP4's nested boxes. One that the file lacks is empty.
class Mp4Box {
 public:
  Mp4Box(FileCursor& file, std::int64_t start, std::int64_t end)
      : file_(&file), start_(start), end_(end) {}

  [[nodiscard]] std::string bytes(std::int64_t offset, std::int64_t count) const {
    return file_->bytes_at(start_ + offset,
                           std::clamp<std::int64_t>(end_ - start_ - offset, 0, count));
  }

  [[nodiscard]] double number(std::int64_t offset, std::int64_t size) const {
    double number = 0;
    for (const unsigned char byte : bytes(offset, size)) number = (number * 256) + byte;
    return number;
  }

  /// The size of its times, which depends on its version.
  [[nodiscard]] std::int64_t time_size() const { return number(0, 1) == 1 ? 8 : 4; }

  [[nodiscard]] std::vector<Mp4Box> all(std::string_view type, std::int64_t offset = 0) const {
    constexpr int most_boxes = 256;
    std::vector<Mp4Box> found;
    for (int box = 0; box < most_boxes; ++box) {
      const std::int64_t header = number(offset, 4) == 1 ? 16 : 8;
      const double size = header == 16 ? number(offset + 8, 8) : number(offset, 4);
      if (size < static_cast<double>(header) || size > static_cast<double>(end_ - start_ - offset))
        break;
      const std::int64_t next = offset + static_cast<std::int64_t>(size);
      if (bytes(offset + 4, 4) == type)
        found.emplace_back(*file_, start_ + offset + header, start_ + next);
      offset = next;
    }
    return found;
  }

  [[nodiscard]] Mp4Box first(std::string_view type, std::int64_t offset = 0) const {
    const std::vector<Mp4Box> found = all(type, offset);
    return found.empty() ? Mp4Box(*file_, 0, 0) : found[0];
  }

 private:
  FileCursor* file_;
  std::int64_t start_;
  std::int64_t end_;
};

/// From the header of a movie or of a track's media.
double ticks_per_second(const Mp4Box& header) {
  return header.number(4 + (2 * header.time_size()), 4);
}

/// 0 without the tag, whose fourth number it is.
double itunes_frames(const Mp4Box& movie) {
  for (const Mp4Box& tag : movie.first("udta").first("meta").first("ilst", 4).all("----")) {
    if (tag.first("name").bytes(4, 16) != "iTunSMPB") continue;
    std::istringstream numbers(tag.first("data").bytes(8, 64));
    std::uint64_t frames = 0;
    numbers >> std::hex >> frames >> frames >> frames >> frames;
    return numbers ? static_cast<double>(frames) : 0;
  }
  return 0;
}

}  // namespace

std::optional<double> recorded_mp4_seconds(FileCursor file) {
  if (file.bytes_at(4, 4) != "ftyp") return std::nullopt;
  const Mp4Box movie = Mp4Box(file, 0, file.size()).first("moov");
  for (const Mp4Box& track : movie.all("trak")) {
    if (track.first("mdia").first("hdlr").bytes(8, 4) != "soun") continue;
    const Mp4Box media = track.first("mdia").first("mdhd");
    const double rate = ticks_per_second(media);
    const double movie_rate = ticks_per_second(movie.first("mvhd"));
    if (rate == 0 || movie_rate == 0) break;
    if (const double frames = itunes_frames(movie); frames > 0) return frames / rate;
    const Mp4Box edits = track.first("edts").first("elst");
    if (edits.number(4, 4) != 1) break;
    const double edited = edits.number(8, edits.time_size()) / movie_rate;
    const double delay = edits.number(8 + edits.time_size(), edits.time_size());
    const double stored =
        (media.number(8 + (2 * media.time_size()), media.time_size()) - delay) / rate;
    // The movie's clock is coarse, so the track's own length is taken where the two agree.
    const double seconds = std::abs(stored - edited) <= 1 / movie_rate ? stored : edited;
    if (seconds > 0) return seconds;
    break;
  }
  return std::nullopt;
}

}  // namespace flowrun
