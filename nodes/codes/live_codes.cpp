#include "nodes/codes/live_codes.h"

#include <ATen/ATen.h>

namespace flowrun {
namespace {

constexpr char frame_tag = 1;
constexpr char end_tag = 0;
constexpr int length_bytes = 8;

std::int64_t frame_bytes(const CodeLayout& layout) {
  return ((layout.codebooks * layout.bits()) + 7) / 8;
}

[[noreturn]] void refuse_live_codes() {
  throw BadItem("truncated or malformed: its frames do not end as a stream does");
}

/// The length comes before a last frame that is not complete, so that a decoder can cut it.
class LiveWriter : public CodeWriter {
 public:
  LiveWriter(OutputFile& file, CodeLayout layout)
      : file_(&file), layout_(std::move(layout)), packer_(layout_.bits()) {}

  void write_scale(std::int64_t /*segment*/, float /*scale*/) override {}

  void learn_length(std::int64_t length) override {
    layout_.length = length;
    if (frames_ * layout_.model.hop == length)
      write_end(at::zeros({layout_.codebooks, 1}, at::kLong));
  }

  void write_codes(const FrameSpan& /*span*/, const Tensor& codes) override {
    for (const Tensor& frame : codes.split(1, 1)) {
      const std::int64_t end = ++frames_ * layout_.model.hop;
      if (layout_.length == 0 || end <= layout_.length)
        file_->write_at(0, frame_tag + packer_.pack(frame, /*fills_up=*/true));
      if (layout_.length > 0 && end >= layout_.length)
        write_end(end > layout_.length ? frame : at::zeros_like(frame));
    }
  }

 private:
  void write_end(const Tensor& frame) {
    file_->write_at(0, end_tag + big_endian(layout_.length, length_bytes) +
                           packer_.pack(frame, /*fills_up=*/true));
  }

  OutputFile* file_;
  CodeLayout layout_;
  CodePacker packer_;
  std::int64_t frames_ = 0;
};

class SavedLiveReader : public CodeReader {
 public:
  SavedLiveReader(ReadBytes read, CodeLayout layout, std::int64_t start)
      : read_(std::move(read)), layout_(std::move(layout)), start_(start) {}

  [[nodiscard]] const CodeLayout& layout() const override { return layout_; }
  std::optional<float> scale(std::int64_t /*segment*/) override { return std::nullopt; }

  Tensor codes(const FrameSpan& span) override {
    const Tensor found = read_live_codes(read_, layout_, start_, span.first, span.count).codes;
    if (found.size(1) != span.count) refuse_live_codes();
    return found;
  }

 private:
  ReadBytes read_;
  CodeLayout layout_;
  std::int64_t start_;
};

}  // namespace

std::unique_ptr<CodeWriter> write_live_codes(OutputFile& file, const CodeLayout& layout) {
  return std::make_unique<LiveWriter>(file, layout);
}

std::unique_ptr<CodeReader> open_saved_live_codes(ReadBytes read, CodeLayout layout,
                                                  std::int64_t start, std::int64_t size) {
  const std::int64_t record = 1 + frame_bytes(layout);
  const std::int64_t frames = (size - start - length_bytes - record) / record;
  if (frames < 0 || start + ((frames + 1) * record) + length_bytes != size) refuse_live_codes();
  layout.length = read_live_codes(read, layout, start, frames, 1).length;
  if (layout.length == 0) refuse_live_codes();
  return std::make_unique<SavedLiveReader>(std::move(read), std::move(layout), start);
}

LiveFrames read_live_codes(const ReadBytes& read, const CodeLayout& layout, std::int64_t start,
                           std::int64_t first, std::int64_t count) {
  const std::int64_t size = frame_bytes(layout);
  const auto exactly = [&](std::int64_t offset, std::int64_t wanted) {
    std::string bytes = read(offset, wanted);
    if (std::ssize(bytes) < wanted) refuse_live_codes();
    return bytes;
  };
  std::vector<Tensor> frames = {at::empty({layout.codebooks, 0}, at::kLong)};
  std::int64_t length = 0;
  for (std::int64_t frame = first; frame < first + count && length == 0; ++frame) {
    std::int64_t offset = start + (frame * (1 + size));
    const char tag = exactly(offset++, 1).front();
    if (tag == end_tag) {
      length = static_cast<std::int64_t>(from_big_endian(exactly(offset, length_bytes)));
      offset += length_bytes;
    }
    if (tag != frame_tag && (length < 1 || length / layout.model.hop != frame)) refuse_live_codes();
    const std::string bytes = exactly(offset, size);
    if (tag == frame_tag || length % layout.model.hop != 0)
      frames.push_back(unpack_codes(bytes, 0, layout.bits(), layout.codebooks, 1));
  }
  return {at::cat(frames, 1), length};
}

}  // namespace flowrun
