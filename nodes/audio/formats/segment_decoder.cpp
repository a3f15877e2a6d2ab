#include "nodes/audio/formats/segment_decoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "runtime/node.h"

namespace flowrun {
namespace {

class SegmentDecoder : public Decoder {
 public:
  SegmentDecoder(std::unique_ptr<Decoder> whole, const Segment& segment)
      : whole_(std::move(whole)),
        format_(whole_->format()),
        stored_channels_(format_.channels),
        channel_(segment.channel) {
    // Lists round their times, and decoders differ a little in a lossy file's length.
    constexpr double harmless_overshoot = 0.5;
    const auto rate = static_cast<double>(format_.rate);
    const double seconds = static_cast<double>(format_.frames) / rate;
    first_ = std::llround(std::min(segment.start, seconds) * rate);
    format_.frames = std::llround(std::min(segment.end, seconds) * rate) - first_;
    if (format_.frames <= 0) {
      throw BadItem(fmt::format("its segment from {:g} s holds nothing of the recording's {:.2f} s",
                                segment.start, seconds));
    }
    if (std::isfinite(segment.end) && segment.end > seconds + harmless_overshoot) {
      format_.flaw = fmt::format("its segment ends at {:g} s, but the recording at {:.2f} s",
                                 segment.end, seconds);
    }
    if (!channel_) return;
    if (*channel_ >= stored_channels_) {
      throw BadItem(fmt::format("its segment is of channel {}, counted from 0, but it has only {}",
                                *channel_, stored_channels_));
    }
    format_.channels = 1;
    format_.speakers = 0;
  }

  [[nodiscard]] AudioFormat format() const override { return format_; }

  void read(std::int64_t start, std::span<float> frames) override {
    if (!channel_) {
      whole_->read(first_ + start, frames);
      return;
    }
    std::vector<float> all(frames.size() * stored_channels_);
    whole_->read(first_ + start, all);
    for (std::int64_t i = 0; i < std::ssize(frames); ++i)
      frames[i] = all[(i * stored_channels_) + *channel_];
  }

 private:
  std::unique_ptr<Decoder> whole_;
  AudioFormat format_;
  std::int64_t stored_channels_;
  std::optional<std::int64_t> channel_;
  std::int64_t first_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> open_segment(std::unique_ptr<Decoder> whole, const Segment& segment) {
  return std::make_unique<SegmentDecoder>(std::move(whole), segment);
}

}  // namespace flowrun
