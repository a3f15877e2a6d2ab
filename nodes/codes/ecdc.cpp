#include "nodes/codes/ecdc.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "nodes/codes/live_codes.h"

namespace flowrun {
namespace {

constexpr std::int64_t ecdc_prefix_bytes = 9;  // "ECDC", the version, and the length of the JSON.
constexpr std::int64_t ecdc_scale_bytes = 4;

/// Meta's reader picks its model by this name.
std::string ecdc_model_name(const CodecFacts& model) {
  return fmt::format("encodec_{:g}khz", static_cast<double>(model.sample_rate) / 1000);
}

std::string ecdc_header(const CodeLayout& layout) {
  std::string codec = layout.codec.empty() ? "" : fmt::format(R"(, "codec": "{}")", layout.codec);
  if (layout.extra_frames > 0) codec += fmt::format(R"(, "frames": {})", layout.frames());
  const std::string json = fmt::format(
      R"({{"m": "{}", "al": {}, "nc": {}, "lm": false{}}})", ecdc_model_name(layout.model),
      layout.length > 0 ? std::to_string(layout.length) : "null", layout.codebooks, codec);
  return std::string("ECDC\0", 5) + big_endian(json.size(), 4) + json;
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
  EcdcWriter(OutputFile& file, CodeLayout layout)
      : file_(&file), layout_(std::move(layout)), packer_(layout_.bits()) {
    append(ecdc_header(layout_));
  }

  void write_scale(std::int64_t /*segment*/, float scale) override {
    append(big_endian(std::bit_cast<std::uint32_t>(scale), 4));
  }

  void write_codes(const FrameSpan& span, const Tensor& codes) override {
    append(packer_.pack(codes, span.first + span.count == layout_.frames_of(span.segment)));
  }

 private:
  void append(std::string_view bytes) {
    file_->write_at(size_, bytes);
    size_ += std::ssize(bytes);
  }

  OutputFile* file_;
  CodeLayout layout_;
  CodePacker packer_;
  std::int64_t size_ = 0;
};

class EcdcReader : public CodeReader {
 public:
  EcdcReader(ReadBytes read, CodeLayout layout, std::int64_t start)
      : read_(std::move(read)), layout_(std::move(layout)), start_(start) {}

  [[nodiscard]] const CodeLayout& layout() const override { return layout_; }

  std::optional<float> scale(std::int64_t segment) override {
    if (!layout_.model.normalize) return std::nullopt;
    return std::bit_cast<float>(static_cast<std::uint32_t>(
        from_big_endian(read_(start_ + ecdc_offset(layout_, segment), ecdc_scale_bytes))));
  }

  Tensor codes(const FrameSpan& span) override {
    const int bits = layout_.bits();
    const std::int64_t count = span.count * layout_.codebooks;
    const std::int64_t first_bit = span.first * layout_.codebooks * bits;
    const std::int64_t offset = start_ + ecdc_offset(layout_, span.segment) +
                                (layout_.model.normalize ? ecdc_scale_bytes : 0) + (first_bit / 8);
    const std::int64_t needed = ((first_bit % 8) + (count * bits) + 7) / 8;
    const std::string bytes = read_(offset, needed);
    if (std::ssize(bytes) < needed) throw BadItem("truncated: it ends before its last frame");
    return unpack_codes(bytes, static_cast<int>(first_bit % 8), bits, layout_.codebooks,
                        span.count);
  }

 private:
  ReadBytes read_;
  CodeLayout layout_;
  std::int64_t start_;
};

CodeLayout parse_ecdc_header(const std::string& text, const CodecFacts& model) {
  const auto header = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  const auto has = [&](const char* key, bool (nlohmann::json::*is_kind)() const noexcept) {
    return header.is_object() && header.contains(key) && (header[key].*is_kind)();
  };
  const bool is_open_ended = has("al", &nlohmann::json::is_null) && takes_live_form(model);
  if (!has("m", &nlohmann::json::is_string) ||
      !(is_open_ended || has("al", &nlohmann::json::is_number_integer)) ||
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
  CodeLayout layout =
      checked_layout(model, is_open_ended ? 1 : header["al"].get<std::int64_t>(), header["nc"]);
  if (has("codec", &nlohmann::json::is_string)) layout.codec = header["codec"];
  if (has("frames", &nlohmann::json::is_number_integer))
    layout.allow_frames(std::clamp<std::int64_t>(header["frames"], 0, std::int64_t{1} << 36U));
  if (is_open_ended) layout.length = layout.extra_frames = 0;
  return layout;
}

}  // namespace

std::int64_t ecdc_bytes(const CodeLayout& layout) {
  return std::ssize(ecdc_header(layout)) + ecdc_offset(layout, layout.segments());
}

std::unique_ptr<CodeWriter> write_ecdc(OutputFile& file, const CodeLayout& layout) {
  if (layout.length > 0) return std::make_unique<EcdcWriter>(file, layout);
  file.write_at(0, ecdc_header(layout));
  return write_live_codes(file, layout);
}

EcdcHeader read_ecdc_header(const ReadBytes& read, const CodecFacts& model) {
  constexpr std::int64_t longest_header = 4096;
  const std::string prefix = read(0, ecdc_prefix_bytes);
  if (!prefix.starts_with("ECDC")) throw BadItem("it is empty, or does not start with ECDC");
  if (std::ssize(prefix) < ecdc_prefix_bytes) throw BadItem("truncated: it ends inside its header");
  if (prefix[4] != 0) {
    throw BadItem(fmt::format("it has .ecdc version {}, and flowrun reads version 0",
                              static_cast<unsigned char>(prefix[4])));
  }
  const std::int64_t header_bytes = static_cast<std::uint32_t>(from_big_endian(prefix.substr(5)));
  if (header_bytes > longest_header)
    throw BadItem(fmt::format("malformed: it claims a header of {} bytes", header_bytes));
  const std::string text = read(ecdc_prefix_bytes, header_bytes);
  if (std::ssize(text) < header_bytes) throw BadItem("truncated: it ends inside its header");
  return {parse_ecdc_header(text, model), ecdc_prefix_bytes + header_bytes};
}

std::unique_ptr<CodeReader> open_ecdc(ReadBytes read, std::optional<std::int64_t> size,
                                      const CodecFacts& model) {
  const auto [layout, start] = read_ecdc_header(read, model);
  if (layout.length == 0)
    return open_saved_live_codes(std::move(read), layout, start, size.value_or(0));
  const std::int64_t expected = ecdc_offset(layout, layout.segments());
  if (const std::int64_t actual = size ? *size - start : expected; actual != expected) {
    throw BadItem(
        fmt::format("{}, or made by a model of another shape: it has {} bytes of codes, but this "
                    "model takes {} "
                    "for {} samples in {} codebooks",
                    actual < expected ? "truncated" : "too long", actual, expected, layout.length,
                    layout.codebooks));
  }
  return std::make_unique<EcdcReader>(std::move(read), layout, start);
}

}  // namespace flowrun
