#include "nodes/codes/arrays.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "nodes/io/array_file.h"
#include "nodes/io/npy.h"
#include "nodes/io/read_array.h"

namespace flowrun {
namespace {

struct CodeArrays {
  StoredArray codes;
  std::optional<StoredArray> length;
  std::optional<StoredArray> scale;
  std::string codec = {};
};

std::string_view bytes_of(const Tensor& dense) {
  return {static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()};
}

/// In the order codes, length, scale, and yet without their offsets.
std::vector<StoredArray> arrays_for(const CodeLayout& layout) {
  std::vector<StoredArray> arrays = {
      {"codes", layout.bits() < 16 ? at::kShort : at::kInt, {layout.codebooks, layout.frames()}},
      {"length", at::kLong, {1}}};
  if (layout.model.normalize) arrays.push_back({"scale", at::kFloat, {layout.segments()}});
  return arrays;
}

class ArrayWriter : public CodeWriter {
 public:
  ArrayWriter(OutputFile& file, CodeLayout layout, std::vector<StoredArray> arrays)
      : file_(&file), layout_(std::move(layout)), arrays_(std::move(arrays)) {
    file.write_at(arrays_[1].offset, bytes_of(at::scalar_tensor(layout_.length, at::kLong)));
  }

  void write_scale(std::int64_t segment, float scale) override {
    file_->write_at(arrays_[2].offset_of(segment), bytes_of(at::scalar_tensor(scale, at::kFloat)));
  }

  void write_codes(const FrameSpan& span, const Tensor& codes) override {
    const StoredArray& array = arrays_[0];
    const Tensor rows = codes.to(array.type).contiguous();
    const std::int64_t first = layout_.frames_before(span.segment) + span.first;
    for (std::int64_t row = 0; row < layout_.codebooks; ++row)
      file_->write_at(array.offset_of((row * array.shape[1]) + first), bytes_of(rows[row]));
  }

 private:
  OutputFile* file_;
  CodeLayout layout_;
  std::vector<StoredArray> arrays_;
};

class ArrayReader : public CodeReader {
 public:
  ArrayReader(FileCursor file, CodeArrays arrays, const CodecFacts& model)
      : file_(std::move(file)), arrays_(std::move(arrays)), layout_(find_layout(model)) {
    layout_.codec = arrays_.codec;
    layout_.allow_frames(arrays_.codes.shape.back());
    if (layout_.frames() != arrays_.codes.shape.back()) {
      throw BadItem(fmt::format("made by another model: it has {} frames for {} samples, not {}",
                                arrays_.codes.shape.back(), layout_.length, layout_.frames()));
    }
    if (arrays_.scale && (!model.normalize || arrays_.scale->elements() != layout_.segments()))
      throw BadItem("made by another model: its scales do not fit this one");
  }

  [[nodiscard]] const CodeLayout& layout() const override { return layout_; }

  std::optional<float> scale(std::int64_t segment) override {
    if (!arrays_.scale) return std::nullopt;
    return read(*arrays_.scale, segment, 1).item<float>();
  }

  Tensor codes(const FrameSpan& span) override {
    const StoredArray& array = arrays_.codes;
    const std::int64_t first = layout_.frames_before(span.segment) + span.first;
    const std::int64_t rows = layout_.codebooks;
    if (array.fortran_order)
      return read(array, first * rows, span.count * rows).view({-1, rows}).t().to(at::kLong);
    std::vector<Tensor> parts;
    for (std::int64_t row = 0; row < rows; ++row)
      parts.push_back(read(array, (row * array.shape.back()) + first, span.count));
    return at::stack(parts).to(at::kLong);
  }

 private:
  Tensor read(const StoredArray& array, std::int64_t first, std::int64_t count) {
    return read_stored_elements(file_, array, first, count);
  }

  CodeLayout find_layout(const CodecFacts& model) {
    const std::vector<std::int64_t>& shape = arrays_.codes.shape;
    if (shape.size() < 2 || arrays_.codes.elements() != shape.end()[-2] * shape.back() ||
        at::isFloatingType(arrays_.codes.type)) {
      throw BadItem(fmt::format("codes must be whole numbers [codebooks, frames], not {} {}",
                                c10::toString(arrays_.codes.type), shape));
    }
    if (arrays_.length && arrays_.length->type == at::kLong && arrays_.length->elements() == 1)
      return checked_layout(model, read(*arrays_.length, 0, 1).item<std::int64_t>(),
                            shape.end()[-2]);
    if (model.segments)
      throw BadItem("it has no length, which tells where this model's segments end");
    return checked_layout(model, shape.back() * model.hop, shape.end()[-2]);
  }

  FileCursor file_;
  CodeArrays arrays_;
  CodeLayout layout_;
};

/// What gives codes their meaning, as far as the shape tells.
std::string shape_note(const CodecFacts& model) {
  return fmt::format("{} Hz, {} channels, hop {}, {} entries of width {}", model.sample_rate,
                     model.channels, model.hop, model.codebook_size, model.latent);
}

}  // namespace

std::unique_ptr<CodeWriter> write_npy_codes(OutputFile& file, const CodeLayout& layout) {
  std::vector<StoredArray> arrays = arrays_for(layout);
  std::int64_t end = 0;
  for (StoredArray& array : arrays) {
    const std::string header = npy_header(array.type, array.shape, /*fortran_order=*/false);
    file.write_at(end, header);
    array.offset = end + std::ssize(header);
    end = array.end();
  }
  file.write_at(end, encode_npy_note(layout.codec));
  return std::make_unique<ArrayWriter>(file, layout, std::move(arrays));
}

std::unique_ptr<CodeWriter> write_safetensors_codes(OutputFile& file, const CodeLayout& layout) {
  std::vector<StoredArray> arrays = arrays_for(layout);
  file.write_at(0, place_in_safetensors(
                       arrays, {{"encodec", shape_note(layout.model)}, {"codec", layout.codec}}));
  return std::make_unique<ArrayWriter>(file, layout, std::move(arrays));
}

std::unique_ptr<CodeReader> open_npy_codes(FileCursor file, const CodecFacts& model) {
  CodeArrays arrays{.codes = find_npy_array(file, 0)};
  if (arrays.codes.end() < file.size()) arrays.length = find_npy_array(file, arrays.codes.end());
  if (arrays.length) arrays.codec = find_npy_note(file, arrays.length->end());
  if (arrays.length && arrays.length->end() < file.size() && arrays.codec.empty()) {
    arrays.scale = find_npy_array(file, arrays.length->end());
    arrays.codec = find_npy_note(file, arrays.scale->end());
  }
  return std::make_unique<ArrayReader>(std::move(file), std::move(arrays), model);
}

std::unique_ptr<CodeReader> open_safetensors_codes(FileCursor file, const CodecFacts& model) {
  SafetensorsContents contents = find_safetensors_arrays(file);
  const auto named = [&](const std::string& name) {
    const auto found = std::ranges::find(contents.arrays, name, &StoredArray::name);
    return found == contents.arrays.end() ? std::nullopt : std::optional(*found);
  };
  const std::optional<StoredArray> codes = named("codes");
  if (!codes) throw BadItem("it has no tensor named codes");
  check_array_is_usable(*codes);
  if (const auto note = contents.notes.find("encodec");
      note != contents.notes.end() && note->second != shape_note(model)) {
    throw BadItem(fmt::format("made by another model ({}); this one has {}", note->second,
                              shape_note(model)));
  }
  return std::make_unique<ArrayReader>(
      std::move(file), CodeArrays{*codes, named("length"), named("scale"), contents.notes["codec"]},
      model);
}

}  // namespace flowrun
