#include <algorithm>
#include <utility>
#include <vector>

#include "nodes/audio/formats/containers.h"
#include "nodes/audio/formats/file_cache.h"
#include "nodes/audio/formats/flac_blocks.h"
#include "nodes/audio/formats/formats.h"

namespace flowrun {
namespace {

/// Files that were split or joined without encoding again keep their old headers and block
/// numbers, so in those the blocks are counted.
struct FlacScan {
  struct Mark {
    std::int64_t offset = 0;
    std::int64_t frame = 0;
  };

  AudioFormat format;            ///< Without a rate if the file is no FLAC.
  std::vector<Mark> marks = {};  ///< The first block, and more of them if they were counted.
  bool counted = false;

  [[nodiscard]] std::size_t cost() const { return 256 + (marks.size() * sizeof(Mark)); }
};

bool has_format(const FlacBlocks::Block& block, const AudioFormat& format) {
  return block.rate == format.rate && block.channels == format.channels;
}

/// Whether the numbers rise from 0 to the header's length, judged by a few blocks.
bool is_numbered_as_claimed(FlacBlocks& blocks, const AudioFormat& header, std::int64_t size) {
  const FlacBlocks::Block& block = blocks.block();
  if (!blocks.next() || block.number != 0) return false;
  const std::int64_t first = blocks.offset();
  std::int64_t reached = 0;
  // Spaced unevenly, so that joined files of one length cannot fall into step with them.
  for (const std::int64_t percent : {11, 29, 43, 61, 79, 89}) {
    const std::int64_t place = first + ((size - first) / 100 * percent);
    if (!(place > blocks.offset() ? blocks.next_from(place) : blocks.next())) break;
    if (block.number <= reached || !has_format(block, header)) return false;
    reached = block.number;
  }
  if (block.number + block.frames < header.frames && !blocks.find(header.frames - 1)) return false;
  return block.number + block.frames == header.frames && has_format(block, header) &&
         !blocks.next();
}

void count_blocks(FlacBlocks& blocks, FlacScan& scan) {
  constexpr std::int64_t bytes_between_marks = 1 << 14;
  const FlacBlocks::Block& block = blocks.block();
  AudioFormat& format = scan.format;
  const std::int64_t claimed = std::exchange(format.frames, 0);
  bool from_start = true;
  bool damaged = false;
  std::int64_t expected = 0;
  for (std::int64_t offset = blocks.offset(); blocks.next(); offset = blocks.offset()) {
    // Junk is the header of a joined file if the numbers start again after it, or go on.
    const bool follows = format.frames == 0 || block.number == 0 || block.number == expected;
    damaged = block.after_gap || (block.after_junk && !follows);
    if (damaged) break;
    if (!has_format(block, format)) throw_format_changes();
    if (format.frames == 0) from_start = block.number == 0;
    if (offset - scan.marks.back().offset >= bytes_between_marks)
      scan.marks.push_back({offset, format.frames});
    format.bits = std::max(format.bits, block.bits);
    format.frames += block.frames;
    expected = block.number + block.frames;
  }
  scan.counted = true;
  if (damaged || (from_start && format.frames < claimed)) {
    format.flaw = truncation_flaw(format);
  } else if (claimed > 0 && format.frames > claimed && expected == format.frames) {
    format.flaw = "its header leaves out its end, which is read all the same";
  }
}

FileCursor without_flac_length(FileCursor file) {
  hide_flac_length(file);
  return file;
}

FlacScan scan_flac(const FileCursor& file) {
  const AudioFormat header = FlacBlocks(file).header();
  if (header.rate == 0) return {};
  check_format(header);
  FlacBlocks blocks(without_flac_length(file));
  FlacScan scan{header, {{.offset = blocks.offset()}}};
  if (header.frames == 0 || !is_numbered_as_claimed(blocks, header, file.size())) {
    FlacBlocks all(without_flac_length(file));
    count_blocks(all, scan);
  }
  scan.format.bits = std::max<std::int64_t>(16, (scan.format.bits + 7) / 8 * 8);
  return scan;
}

class FlacDecoder : public Decoder {
 public:
  FlacDecoder(const FileCursor& file, std::shared_ptr<const FlacScan> scan)
      : file_(scan->counted ? without_flac_length(file) : file), scan_(std::move(scan)) {}

  [[nodiscard]] AudioFormat format() const override { return scan_->format; }

  void read(std::int64_t start, std::span<float> frames) override {
    const AudioFormat& format = scan_->format;
    FlacBlocks blocks(file_);
    const FlacBlocks::Block& block = blocks.block();
    std::int64_t position = start;
    bool sound = start > 0 && !scan_->counted && blocks.find(start);
    if (!sound) {
      const auto mark =
          std::ranges::upper_bound(scan_->marks, start, {}, &FlacScan::Mark::frame) - 1;
      position = mark->frame;
      sound = blocks.next_from(mark->offset);
    }
    for (; sound && !block.after_gap && (scan_->counted || block.number == position);
         sound = blocks.next()) {
      if (!has_format(block, format)) throw_format_changes();
      const std::int64_t skipped = std::clamp<std::int64_t>(start - position, 0, block.frames);
      const auto usable = std::span(block.samples).subspan(skipped * format.channels);
      const std::size_t taken = std::min(usable.size(), frames.size());
      std::copy_n(usable.begin(), taken, frames.begin());
      frames = frames.subspan(taken);
      if (frames.empty()) return;
      position += block.frames;
    }
    throw_damaged(format, position);
  }

 private:
  FileCursor file_;
  std::shared_ptr<const FlacScan> scan_;
};

}  // namespace

std::unique_ptr<Decoder> open_flac(const FileCursor& file) {
  static FileCache<FlacScan> scans(std::size_t{32} << 20U);
  auto scan = scans.get(file.identity(), [&] { return scan_flac(file); });
  if (scan->format.rate == 0) return nullptr;
  return std::make_unique<FlacDecoder>(file, std::move(scan));
}

}  // namespace flowrun
