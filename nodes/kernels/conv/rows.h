#pragma once

#include <algorithm>
#include <cstdint>

#include "nodes/kernels/activation/leaky_vectors.h"
#include "nodes/kernels/conv/blocks.h"
#include "nodes/kernels/simd.h"

// Moves parts of rows between images and scratch memory.
namespace flowrun::kernels::conv::inline FLOWRUN_SIMD {

/// Floats [begin, end) of a row. Any of it may lie outside the image.
struct RowPart {
  std::int64_t item;
  std::int64_t row;
  std::int64_t begin;
  std::int64_t end;

  [[nodiscard]] std::int64_t length() const { return end - begin; }
  [[nodiscard]] RowPart within(std::int64_t first, std::int64_t last) const {
    return {item, row, std::max(begin, first), std::min(end, last)};
  }
  [[nodiscard]] float* start_in(const Image& image) const {
    if (image.data == nullptr) return nullptr;
    return image.data + (item * image.item_stride) + (row * image.row_stride) + begin;
  }
};

inline void fill_zeros(float* to, std::int64_t length) {
  simd::for_each_vector(length,
                        [=](auto at, auto count) { simd::store(to + at, simd::Vec{}, count); });
}

inline void copy_floats(const float* from, float* to, std::int64_t length) {
  simd::for_each_vector(length, [=](auto at, auto count) {
    simd::store(to + at, simd::load(from + at, count), count);
  });
}

inline void add_floats(const float* from, float* to, std::int64_t length) {
  simd::for_each_vector(length, [=](auto at, auto count) {
    simd::store(to + at, simd::load(to + at, count) + simd::load(from + at, count), count);
  });
}

inline void read_inside(const Reader& reader, const RowPart& part, float* to) {
  const float* from = part.start_in(reader.image);
  if (const float* output = part.start_in(reader.leaky_output)) {
    simd::for_each_vector(part.length(), [=, after = reader.activation](auto at, auto count) {
      simd::store(
          to + at,
          before_activation(after, simd::load(from + at, count), simd::load(output + at, count)),
          count);
    });
  } else if (reader.elu) {
    simd::for_each_vector(part.length(), [=](auto at, auto count) {
      const simd::Vec value = simd::load(from + at, count);
      simd::store(to + at, value > 0 ? value : simd::exp_minus(value, 1), count);
    });
  } else {
    copy_floats(from, to, part.length());
  }
}

/// `part` holds whole pixels of one margin, and `edge` is where the pixel they mirror in starts.
inline void read_mirrored(const Reader& reader, const RowPart& part, std::int64_t edge,
                          std::int64_t first, float* to) {
  const std::int64_t channels = reader.image.channels;
  for (std::int64_t at = part.begin; at < part.end; at += channels) {
    const std::int64_t mirror = (2 * edge) - at;
    read_inside(reader, {part.item, part.row, mirror, mirror + channels}, to + (at - first));
  }
}

inline void read_row(const Reader& reader, const RowPart& part, float* to) {
  const Image& image = reader.image;
  if (part.row < 0 || part.row >= image.height) {
    fill_zeros(to, part.length());
    return;
  }
  const RowPart inside = part.within(0, image.row_length);
  if (inside.length() > 0) read_inside(reader, inside, to + (inside.begin - part.begin));
  if (part.begin < 0) {
    fill_zeros(to, part.within(part.begin, 0).length());
    read_mirrored(reader, part.within(-reader.mirrored.left * image.channels, 0), 0, part.begin,
                  to);
  }
  if (part.end > image.row_length) {
    const RowPart after = part.within(image.row_length, part.end);
    fill_zeros(to + (after.begin - part.begin), after.length());
    read_mirrored(reader,
                  after.within(0, image.row_length + (reader.mirrored.right * image.channels)),
                  image.row_length - image.channels, part.begin, to);
  }
}

inline void write_inside(const Writer& writer, const RowPart& part, const float* from,
                         const float* bias) {
  float* to = part.start_in(writer.image);
  const float* elu_input = part.start_in(writer.elu_input);
  const float* addend = part.start_in(writer.addend);
  simd::for_each_vector(part.length(), [=, after = writer.activation](auto at, auto count) {
    simd::Vec value = activated(after, simd::load(from + at, count) + simd::load(bias + at, count));
    if (elu_input) {
      const simd::Vec input = simd::load(elu_input + at, count);
      value = input > 0 ? value : value * simd::exp_minus(input, 0);
    }
    if (addend) value += simd::load(addend + at, count);
    simd::store(to + at, value, count);
  });
}

/// `bias` starts where `part` does.
inline void write_row(const Writer& writer, const RowPart& part, const float* from,
                      const float* bias) {
  const Image& image = writer.image;
  if (part.row >= image.height) return;
  const RowPart inside = part.within(0, image.row_length);
  const std::int64_t skipped = inside.begin - part.begin;
  if (inside.length() > 0) write_inside(writer, inside, from + skipped, bias + skipped);
  if (inside.length() == part.length()) return;

  const std::int64_t left = writer.kept.left * image.channels;
  const auto keep = [&](const RowPart& margin, std::int64_t shift) {
    if (margin.length() <= 0) return;
    const RowPart place{part.item, part.row, margin.begin + shift, margin.end + shift};
    copy_floats(from + (margin.begin - part.begin), place.start_in(writer.margins), place.length());
  };
  keep(part.within(-left, 0), left);
  keep(part.within(image.row_length, image.row_length + (writer.kept.right * image.channels)),
       left - image.row_length);
}

}  // namespace flowrun::kernels::conv::inline FLOWRUN_SIMD
