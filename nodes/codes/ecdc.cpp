#include "nodes/codes/ecdc.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>
#include <span>

#include "core/text.h"

namespace flowrun {
namespace {

constexpr std::int64_t ecdc_prefix_bytes = 9;  // "ECDC", the version, and the length of the JSON.
constexpr std::int64_t ecdc_scale_bytes = 4;

std::string big_endian(std::uint32_t value) {
  return {static_cast<char>(value >> 24U), static_cast<char>(value >> 16U),
          static_cast<char>(value >> 8U), static_cast<char>(value)};
}

std::uint32_t from_big_endian(std::string_view bytes) {
  std::uint32_t value = 0;
  for (const char byte : bytes) value = (value << 8U) | static_cast<unsigned char>(byte);
  return value;
}

/// Meta's reader picks its model by this name.
std::string ecdc_model_name(const CodecFacts& model) {
  return fmt::format("encodec_{:g}khz", static_cast<double>(model.sample_rate) / 1000);
}

std::string ecdc_header(const CodeLayout& layout) {
  std::string codec = layout.codec.empty() ? "" : fmt::format(R"(, "codec": "{}")", layout.codec);
  if (layout.extra_frames > 0) codec += fmt::format(R"(, "frames": {})", layout.frames());
  const std::string json =
      fmt::format(R"({{"m": "{}", "al": {}, "nc": {}, "lm": false{}}})",
                  ecdc_model_name(layout.model), layout.length, layout.codebooks, codec);
  return std::string("ECDC\0", 5) + big_endian(json.size()) + json;
}

/// Where a segment starts, counted from the end of the header.
std::int64_t ecdc_offset(const CodeLayout& layout, std::int64_t segment) {
  return layout.sum_before(segment, [&](std::int64_t frames) {
    return (layout.model.normalize ? ecdc_scale_bytes : 0) +
           (((frames * layout.codebooks * layout.bits()) + 7) / 8);
  });
}

class EcdcWriter : public CodeWriter {
 public:
  EcdcWriter(PartialFile& file, CodeLayout layout) : file_(&file), layout_(std::move(layout)) {
    append(ecdc_header(layout_));
  }

  void write_scale(std::int64_t /*segment*/, float scale) override {
    append(big_endian(std::bit_cast<std::uint32_t>(scale)));
  }

  void write_codes(const FrameSpan& span, const Tensor& codes) override {
    const Tensor by_frame = codes.t().contiguous();
    const int bits = layout_.bits();
    std::string bytes;
    for (const std::int64_t code : std::span(by_frame.data_ptr<std::int64_t>(), by_frame.numel())) {
      pending_ |= static_cast<std::uint64_t>(code) << pending_bits_;
      for (pending_bits_ += bits; pending_bits_ >= 8; pending_bits_ -= 8, pending_ >>= 8U)
        bytes += static_cast<char>(pending_);
    }
    if (span.first + span.count == layout_.frames_of(span.segment) && pending_bits_ > 0) {
      bytes += static_cast<char>(std::exchange(pending_, 0));
      pending_bits_ = 0;
    }
    append(bytes);
  }

 private:
  void append(std::string_view bytes) {
    file_->write_at(size_, bytes);
    size_ += std::ssize(bytes);
  }

  PartialFile* file_;
  CodeLayout layout_;
  std::int64_t size_ = 0;
  std::uint64_t pending_ = 0;
  unsigned pending_bits_ = 0;
};

class EcdcReader : public CodeReader {
 public:
  EcdcReader(FileCursor file, CodeLayout layout, std::int64_t start)
      : file_(std::move(file)), layout_(std::move(layout)), start_(start) {}

  [[nodiscard]] const CodeLayout& layout() const override { return layout_; }

  std::optional<float> scale(std::int64_t segment) override {
    if (!layout_.model.normalize) return std::nullopt;
    return std::bit_cast<float>(
        from_big_endian(file_.bytes_at(start_ + ecdc_offset(layout_, segment), ecdc_scale_bytes)));
  }

  Tensor codes(const FrameSpan& span) override {
    const int bits = layout_.bits();
    const std::int64_t count = span.count * layout_.codebooks;
    const std::int64_t first_bit = span.first * layout_.codebooks * bits;
    const std::int64_t offset = start_ + ecdc_offset(layout_, span.segment) +
                                (layout_.model.normalize ? ecdc_scale_bytes : 0) + (first_bit / 8);
    const std::int64_t needed = ((first_bit % 8) + (count * bits) + 7) / 8;
    const std::string bytes = file_.bytes_at(offset, needed);
    if (std::ssize(bytes) < needed) throw BadItem("it changed while it was being read");
    const Tensor codes = at::empty({span.count, layout_.codebooks}, at::kLong);
    auto next = bytes.begin();
    std::uint64_t pending =
        static_cast<std::uint64_t>(static_cast<unsigned char>(*next++)) >> (first_bit % 8);
    auto held = static_cast<int>(8 - (first_bit % 8));
    for (std::int64_t& code : std::span(codes.data_ptr<std::int64_t>(), count)) {
      for (; held < bits; held += 8)
        pending |= static_cast<std::uint64_t>(static_cast<unsigned char>(*next++)) << held;
      code = static_cast<std::int64_t>(pending & ((std::uint64_t{1} << bits) - 1));
      pending >>= bits;
      held -= bits;
    }
    return codes.t();
  }

 private:
  FileCursor file_;
  CodeLayout layout_;
  std::int64_t start_;
};

CodeLayout read_ecdc_header(const std::string& text, const CodecFacts& model) {
  const auto header = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  const auto has = [&](const char* key, bool (nlohmann::json::*is_kind)() const noexcept) {
    return header.is_object() && header.contains(key) && (header[key].*is_kind)();
  };
  if (!has("m", &nlohmann::json::is_string) || !has("al", &nlohmann::json::is_number_integer) ||
      !has("nc", &nlohmann::json::is_number_integer))
    throw BadItem("malformed: its header is no JSON object with m, al and nc");
  if (header.contains("lm") && header["lm"] != false)
    throw BadItem("it was compressed with a language model (lm), which flowrun does not have");
  const auto name = header["m"].get<std::string>();
  // Other trainers choose names of their own, which say nothing.
  if (name.starts_with("encodec_") && name.ends_with("khz") && name != ecdc_model_name(model)) {
    throw BadItem(fmt::format("made by another model: {}, and this one is {}", in_quotes(name),
                              ecdc_model_name(model)));
  }
  CodeLayout layout = checked_layout(model, header["al"], header["nc"]);
  if (has("codec", &nlohmann::json::is_string)) layout.codec = header["codec"];
  if (has("frames", &nlohmann::json::is_number_integer))
    layout.allow_frames(std::clamp<std::int64_t>(header["frames"], 0, std::int64_t{1} << 36U));
  return layout;
}

}  // namespace

std::int64_t ecdc_bytes(const CodeLayout& layout) {
  return std::ssize(ecdc_header(layout)) + ecdc_offset(layout, layout.segments());
}

std::unique_ptr<CodeWriter> write_ecdc(PartialFile& file, const CodeLayout& layout) {
  return std::make_unique<EcdcWriter>(file, layout);
}

std::unique_ptr<CodeReader> open_ecdc(FileCursor file, const CodecFacts& model) {
  constexpr std::int64_t longest_header = 4096;
  const std::string prefix = file.bytes_at(0, ecdc_prefix_bytes);
  if (std::ssize(prefix) < ecdc_prefix_bytes) throw BadItem("truncated: it ends inside its header");
  if (prefix[4] != 0) {
    throw BadItem(fmt::format("it has .ecdc version {}, and flowrun reads version 0",
                              static_cast<unsigned char>(prefix[4])));
  }
  const std::int64_t header_bytes = from_big_endian(prefix.substr(5));
  if (header_bytes > longest_header)
    throw BadItem(fmt::format("malformed: it claims a header of {} bytes", header_bytes));
  const std::int64_t start = ecdc_prefix_bytes + header_bytes;
  if (start > file.size()) throw BadItem("truncated: it ends inside its header");
  const CodeLayout layout = read_ecdc_header(file.bytes_at(ecdc_prefix_bytes, header_bytes), model);
  const std::int64_t expected = ecdc_offset(layout, layout.segments());
  if (const std::int64_t actual = file.size() - start; actual != expected) {
    throw BadItem(
        fmt::format("{}, or made by a model of another shape: it has {} bytes of codes, but this "
                    "model takes {} "
                    "for {} samples in {} codebooks",
                    actual < expected ? "truncated" : "too long", actual, expected, layout.length,
                    layout.codebooks));
  }
  return std::make_unique<EcdcReader>(std::move(file), layout, start);
}

}  // namespace flowrun
