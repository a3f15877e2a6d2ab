#include "nodes/audio/formats/ogg_scan.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "nodes/audio/formats/formats.h"
#include "nodes/audio/formats/ogg_stream.h"

namespace flowrun {
namespace {

class LinkScanner {
 public:
  explicit LinkScanner(OggPages& pages) : stream_(pages.page()), link_{pages.offset()} {}

  [[nodiscard]] const OggStream& stream() const { return stream_; }
  [[nodiscard]] bool complete() const { return complete_; }

  void add(ogg_page& page, std::int64_t offset) {
    constexpr std::int64_t bytes_between_marks = 4096;
    const bool had_headers = stream_.has_headers();
    if (!stream_.add(page)) return;
    const std::int64_t before = counted_;
    const int packets = count_packets();
    complete_ = ogg_page_eos(&page) != 0;
    if (packets == 0) return;
    const bool after_gap = std::exchange(after_gap_, false);
    follow_position(ogg_page_granulepos(&page), before, after_gap);
    const bool has_whole_packet = packets > (ogg_page_continued(&page) != 0 ? 1 : 0);
    const std::int64_t last = link_.marks.empty() ? link_.offset : link_.marks.back().offset;
    if (had_headers && has_whole_packet && (after_gap || offset - last >= bytes_between_marks))
      link_.marks.push_back({offset, counted_});
  }

  OggScan::Link finish() {
    const OggCodec::Facts& facts = stream_.codec().facts();
    link_.lead += facts.delay;
    link_.frames = std::max<std::int64_t>(0, counted_ - padding_ - link_.lead);
    link_.forgets = facts.forgets;
    return std::move(link_);
  }

 private:
  int count_packets() {
    int packets = 0;
    ogg_packet packet;
    for (OggStream::Next next{}; (next = stream_.next(packet)) != OggStream::Next::none;) {
      if (next == OggStream::Next::gap) {
        // A recording of a live stream jumps from its headers to wherever that had got.
        after_gap_ = counted_ > 0;
      } else if (const std::int64_t frames = stream_.codec().count(packet); frames >= 0) {
        counted_ += frames;
        ++packets;
      }
    }
    return packets;
  }

  void follow_position(std::int64_t position, std::int64_t before, bool after_gap) {
    constexpr std::int64_t longest_gap_seconds = 600;
    constexpr std::int64_t highest_position = std::int64_t{1} << 60;
    if (position < 0 || position > highest_position) return;
    const OggCodec::Facts& facts = stream_.codec().facts();
    const std::int64_t frame = position / facts.ticks;
    const std::int64_t ahead = frame - counted_ - shift_.value_or(0);
    const bool cuts = ahead < 0 && -ahead <= counted_ - before;
    if (after_gap) {
      counted_ += std::clamp<std::int64_t>(ahead, 0, longest_gap_seconds * facts.format.rate);
    } else if (cuts && complete_) {
      padding_ = -ahead;
    } else if (cuts && !shift_ && facts.position_trims) {
      link_.lead = -ahead;
    }
    shift_ = frame - counted_;
  }

  OggStream stream_;
  OggScan::Link link_;
  std::int64_t counted_ = 0;
  std::int64_t padding_ = 0;
  std::optional<std::int64_t> shift_;  ///< Of the last position from the count.
  bool after_gap_ = false;
  bool complete_ = false;
};

void add_link(OggScan& scan, LinkScanner& scanner) {
  const AudioFormat& format = scanner.stream().codec().facts().format;
  check_format(format);
  if (scan.links.empty()) scan.format = format;
  if (format.rate != scan.format.rate || format.channels != scan.format.channels)
    throw_format_changes();
  scan.format.exact_crops = scan.format.exact_crops && format.exact_crops;
  scan.format.frames += scan.links.emplace_back(scanner.finish()).frames;
}

}  // namespace

std::size_t OggScan::cost() const {
  std::size_t bytes = 256;
  for (const Link& link : links) bytes += sizeof(Link) + (link.marks.size() * sizeof(Mark));
  return bytes;
}

OggScan scan_ogg(const FileCursor& file) {
  OggScan scan;
  OggPages pages(file);
  std::optional<LinkScanner> scanner;
  bool past_first_pages = false;
  while (pages.next()) {
    // The first pages of streams that play together, such as a video's, lie side by side.
    const bool is_first = ogg_page_bos(&pages.page()) != 0;
    if (is_first && past_first_pages && scanner && scanner->stream().has_headers())
      add_link(scan, *scanner);
    if (is_first && (past_first_pages || !scanner || !scanner->stream().is_usable())) {
      scanner.emplace(pages);
    } else if (!is_first && scanner) {
      scanner->add(pages.page(), pages.offset());
      if (!scanner->stream().is_usable()) return {};
    }
    past_first_pages = !is_first;
  }
  if (!scanner) return {};
  if (scanner->stream().has_headers()) add_link(scan, *scanner);
  if (!scan.links.empty() && !scanner->complete()) scan.format.flaw = truncation_flaw(scan.format);
  return scan;
}

}  // namespace flowrun
