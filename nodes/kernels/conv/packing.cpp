#include "nodes/kernels/conv/packing.h"

#include <algorithm>

#include "nodes/kernels/conv/pooled.h"
#include "runtime/parallel.h"

namespace flowrun::kernels::conv {
namespace {

/// What one panel holds for one kernel row and a few source channels. It passes through a buffer,
/// [window pixel][channel][panel_width], as its lines in the matrix would evict one another.
struct MatrixPiece {
  static constexpr std::int64_t most_channels = 16;

  std::int64_t panel;
  std::int64_t row;
  std::int64_t first_channel;
  std::int64_t channels;
  float* buffer;
};

std::int64_t window_pixels(const Plan& plan) { return plan.depth / plan.mapping.source_channels; }

/// Goes through the weight in its order in memory. No two threads meet in it: they share out the
/// source channels, or else the panels if each target channel has one column.
template <typename Visit>
void for_each_piece(const Plan& plan, const Visit& visit) {
  const Mapping& mapping = plan.mapping;
  const std::int64_t piece_size =
      MatrixPiece::most_channels * window_pixels(plan) * plan.panel_width;
  const std::int64_t runs =
      (mapping.source_channels + MatrixPiece::most_channels - 1) / MatrixPiece::most_channels;
  const bool by_panel = !mapping.scatter && plan.tile_pixels == 1;
  const std::int64_t inner = by_panel ? runs : plan.panels;
  const std::int64_t grain = 32 * 1024 / (inner * mapping.kernel_height * piece_size);
  parallel_for(by_panel ? plan.panels : runs, grain, [&](std::int64_t begin, std::int64_t end) {
    std::vector<float> buffer(piece_size);
    for (std::int64_t at = begin * inner; at < end * inner; ++at) {
      const std::int64_t first = (by_panel ? at % inner : at / inner) * MatrixPiece::most_channels;
      const std::int64_t channels =
          std::min(MatrixPiece::most_channels, mapping.source_channels - first);
      for (std::int64_t row = 0; row < mapping.kernel_height; ++row)
        visit(MatrixPiece{by_panel ? at / inner : at % inner, row, first, channels, buffer.data()});
    }
  });
}

/// Calls `visit(buffer entry, offset in the weight)` for each entry that is not a constant zero.
template <typename Visit>
void for_each_weight(const Plan& plan, const MatrixPiece& piece, const Visit& visit) {
  const Mapping& mapping = plan.mapping;
  const std::int64_t area = mapping.kernel_height * mapping.kernel_width;
  const std::int64_t source_stride = mapping.scatter ? mapping.target_channels * area : area;
  const std::int64_t target_stride = mapping.scatter ? area : mapping.source_channels * area;
  const std::int64_t row = mapping.scatter ? mapping.kernel_height - 1 - piece.row : piece.row;
  const std::int64_t corner = (piece.first_channel * source_stride) + (row * mapping.kernel_width);
  const std::int64_t pixels = window_pixels(plan);
  const std::int64_t width = plan.panel_width;
  const std::int64_t first = piece.panel * width;
  for (std::int64_t column = first; column < std::min(first + width, plan.target_tile); ++column) {
    const std::int64_t* taps = &plan.taps[column / mapping.target_channels];
    const std::int64_t start = corner + (column % mapping.target_channels * target_stride);
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
      const std::int64_t tap = taps[pixel * plan.tile_pixels];
      if (tap < 0) continue;
      float* entries = piece.buffer + (pixel * piece.channels * width) + (column - first);
#pragma GCC unroll 16
      for (std::int64_t channel = 0; channel < piece.channels; ++channel) {
        visit(entries[channel * width], start + tap + (channel * source_stride));
      }
    }
  }
}

/// Calls `visit(place in the buffer, offset in the matrix, length)` for each window pixel.
template <typename Visit>
void for_each_stretch(const Plan& plan, const MatrixPiece& piece, const Visit& visit) {
  const std::int64_t length = piece.channels * plan.panel_width;
  const std::int64_t first =
      (((piece.panel * plan.mapping.kernel_height) + piece.row) * plan.depth) + piece.first_channel;
  for (std::int64_t pixel = 0; pixel < window_pixels(plan); ++pixel) {
    visit(piece.buffer + (pixel * length),
          (first + (pixel * plan.mapping.source_channels)) * plan.panel_width, length);
  }
}

/// For a plan with a scheme: calls `visit(taps in the buffer, offset of the points, length)` for
/// each pixel of a tile.
template <typename Visit>
void for_each_tile_pixel(const Plan& plan, const MatrixPiece& piece, const Visit& visit) {
  const std::int64_t length = piece.channels * plan.panel_width;
  const std::int64_t first = (piece.panel * plan.planes * plan.source_tile) + piece.first_channel;
  for (std::int64_t pixel = 0; pixel * plan.mapping.source_channels < plan.source_tile; ++pixel)
    visit(piece.buffer + (pixel * length),
          (first + (pixel * plan.mapping.source_channels)) * plan.panel_width, length);
}

}  // namespace

void pack_weight(const Plan& plan, const float* weight, float* matrix) {
  for_each_piece(plan, [&](const MatrixPiece& piece) {
    std::fill_n(piece.buffer, window_pixels(plan) * piece.channels * plan.panel_width, 0.0F);
    for_each_weight(plan, piece, [=](float& entry, std::int64_t at) { entry = weight[at]; });
    if (plan.scheme != nullptr) {
      for_each_tile_pixel(plan, piece,
                          [&](const float* taps, std::int64_t at, std::int64_t length) {
                            FLOWRUN_KERNEL(plan.set, transform_taps)(plan, taps, matrix + at,
                                                                     length, /*backward=*/false);
                          });
      return;
    }
    for_each_stretch(plan, piece, [=](const float* buffer, std::int64_t at, std::int64_t length) {
      std::copy_n(buffer, length, matrix + at);
    });
  });
}

void unpack_gradient(const Plan& plan, const float* matrix, float* weight) {
  const Mapping& mapping = plan.mapping;
  const bool repeats = plan.tile_pixels > (mapping.scatter ? mapping.stride : 1);
  if (repeats)
    std::fill_n(weight,
                mapping.source_channels * mapping.target_channels * mapping.kernel_height *
                    mapping.kernel_width,
                0.0F);
  for_each_piece(plan, [&](const MatrixPiece& piece) {
    if (plan.scheme != nullptr) {
      for_each_tile_pixel(plan, piece, [&](float* taps, std::int64_t at, std::int64_t length) {
        FLOWRUN_KERNEL(plan.set, transform_taps)(plan, matrix + at, taps, length,
                                                 /*backward=*/true);
      });
    } else {
      for_each_stretch(plan, piece, [=](float* buffer, std::int64_t at, std::int64_t length) {
        std::copy_n(matrix + at, length, buffer);
      });
    }
    if (repeats) {
      for_each_weight(plan, piece, [=](float entry, std::int64_t at) { weight[at] += entry; });
    } else {
      for_each_weight(plan, piece, [=](float entry, std::int64_t at) { weight[at] = entry; });
    }
  });
}

}  // namespace flowrun::kernels::conv
