#include <algorithm>
#include <array>
#include <functional>
#include <vector>

#include "nodes/audio/formats/decoded_file.h"
#include "nodes/audio/formats/file_cache.h"
#include "nodes/audio/formats/formats.h"
#include "nodes/audio/formats/ogg_scan.h"
#include "nodes/audio/formats/ogg_stream.h"
#include "nodes/audio/signal/speakers.h"

namespace flowrun {
namespace {

using FrameSink = std::function<void(std::span<const float>)>;

/// Where Vorbis and Opus keep each of WAV's channels.
std::span<const int> ogg_places(std::int64_t channels) {
  static constexpr std::array<std::array<int, 8>, 6> from_three = {{{0, 2, 1},
                                                                    {0, 1, 2, 3},
                                                                    {0, 2, 1, 3, 4},
                                                                    {0, 2, 1, 5, 3, 4},
                                                                    {0, 2, 1, 6, 5, 3, 4},
                                                                    {0, 2, 1, 7, 5, 6, 3, 4}}};
  if (channels < 3 || channels > 8) return {};
  return std::span(from_three.at(channels - 3)).first(channels);
}

/// Decodes the frames of one stream from `start` to `end`, both counted with its lead.
class LinkReader {
 public:
  LinkReader(std::int64_t start, std::int64_t end, const FrameSink& sink)
      : next_(start), end_(end), sink_(&sink) {}

  /// The frames that it could not get to.
  std::int64_t read(const FileCursor& file, const OggScan::Link& link) {
    OggPages pages(file);
    pages.seek(link.offset);
    if (!pages.next()) return end_ - next_;
    OggStream stream(pages.page());
    while (stream.is_usable() && !stream.has_headers() && pages.next()) stream.add(pages.page());
    if (!stream.has_headers()) return end_ - next_;

    warm_from_ = link.forgets ? next_ - stream.codec().facts().warm_up : 0;
    const auto after = std::ranges::upper_bound(link.marks, warm_from_, {}, &OggScan::Mark::frame);
    if (after != link.marks.begin()) {
      pages.seek(after[-1].offset);
      stream.restart();
      if (!pages.next() || !stream.add(pages.page())) return end_ - next_;
      for (ogg_packet packet; stream.next(packet) == OggStream::Next::packet;) {
        if (stream.codec().count(packet) >= 0) keep(packet);
      }
      position_ = after[-1].frame;
    }
    while (take_packets(stream) && pages.next()) stream.add(pages.page());
    return end_ - next_;
  }

 private:
  /// False at the end of what is wanted, and at damage.
  bool take_packets(OggStream& stream) {
    ogg_packet packet;
    while (next_ < end_) {
      const OggStream::Next next = stream.next(packet);
      if (next == OggStream::Next::none) return true;
      if (next == OggStream::Next::gap ? position_ > 0 : !take(stream.codec(), packet)) break;
    }
    return false;
  }

  bool take(OggCodec& codec, ogg_packet& packet) {
    const std::int64_t count = codec.count(packet);
    if (count < 0) return true;
    position_ += count;
    if (position_ <= warm_from_) {
      keep(packet);
      return true;
    }
    if (!kept_.empty()) {
      ogg_packet before{.packet = kept_.data(), .bytes = std::ssize(kept_)};
      if (!codec.decode(before, frames_)) return false;
      kept_.clear();
    }
    const std::int64_t channels = codec.facts().format.channels;
    if (!codec.decode(packet, frames_) || std::ssize(frames_) != count * channels) return false;
    if (const std::int64_t wanted = std::min(position_, end_) - next_; wanted > 0) {
      const std::int64_t skipped = next_ - (position_ - count);
      (*sink_)(std::span(frames_).subspan(skipped * channels, wanted * channels));
      next_ += wanted;
    }
    return true;
  }

  /// Each packet's frames overlap those of the one before.
  void keep(const ogg_packet& packet) { kept_.assign(packet.packet, packet.packet + packet.bytes); }

  std::int64_t next_;
  std::int64_t end_;
  const FrameSink* sink_;
  std::int64_t warm_from_ = 0;
  std::int64_t position_ = 0;
  std::vector<unsigned char> kept_;
  std::vector<float> frames_;
};

class OggDecoder : public Decoder {
 public:
  OggDecoder(FileCursor file, std::shared_ptr<const OggScan> scan)
      : file_(std::move(file)), scan_(std::move(scan)) {}

  [[nodiscard]] AudioFormat format() const override { return scan_->format; }

  void read(std::int64_t start, std::span<float> frames) override {
    constexpr std::int64_t seconds_worth_keeping = 30;
    const AudioFormat& format = scan_->format;
    if (start > seconds_worth_keeping * format.rate &&
        !std::ranges::all_of(scan_->links, &OggScan::Link::forgets)) {
      FileCursor decoded(decode_once(file_, [this] { return decode_whole(); })->samples);
      decoded.seek(start * format.channels * sample_bytes, SEEK_SET);
      decoded.read(frames.data(), std::ssize(frames) * sample_bytes);
      decoded.check();
    } else {
      auto next = frames.begin();
      decode(start, start + (std::ssize(frames) / format.channels),
             [&](std::span<const float> part) { next = std::ranges::copy(part, next).out; });
    }
    reorder_channels(frames, ogg_places(format.channels));
  }

 private:
  static constexpr std::int64_t sample_bytes = sizeof(float);

  void decode(std::int64_t start, std::int64_t end, const FrameSink& sink) const {
    std::int64_t first = 0;
    for (const OggScan::Link& link : scan_->links) {
      const std::int64_t from = std::max(start, first);
      const std::int64_t to = std::min(end, first + link.frames);
      const std::int64_t shift = link.lead - first;
      const std::int64_t missing =
          from < to ? LinkReader(from + shift, to + shift, sink).read(file_, link) : 0;
      if (missing > 0) throw_damaged(scan_->format, to - missing);
      first += link.frames;
    }
  }

  [[nodiscard]] DecodedFile decode_whole() const {
    const AudioFormat& format = scan_->format;
    check_decoded_bytes(format.frames * format.channels * sample_bytes);
    DecodedFile decoded{make_scratch_file()};
    decode(0, format.frames, [&](std::span<const float> part) {
      write_scratch_file(*decoded.samples,
                         {reinterpret_cast<const char*>(part.data()), part.size_bytes()});
    });
    return decoded;
  }

  FileCursor file_;
  std::shared_ptr<const OggScan> scan_;
};

}  // namespace

std::unique_ptr<Decoder> open_ogg(const FileCursor& file) {
  static FileCache<OggScan> scans(std::size_t{64} << 20U);
  auto scan = scans.get(file.identity(), [&] { return scan_ogg(file); });
  if (scan->format.rate == 0) return nullptr;
  return std::make_unique<OggDecoder>(file, std::move(scan));
}

}  // namespace flowrun
