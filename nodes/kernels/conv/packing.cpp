#include "nodes/kernels/conv/packing.h"

#include <algorithm>

#include "runtime/parallel.h"

namespace flowrun::kernels::conv {
namespace {

/// What one panel holds for one kernel row and a few source channels. It passes through a buffer,
/// [window pixel][channel][panel_width], as its lines in the matrix would evict one another.
struct MatrixPiece {
  static constexpr std::int64_t most_channels = 8;

  std::int64_t panel;
  std::int64_t row;
  std::int64_t first_channel;
  std::int64_t channels;
  float* buffer;
};

std::int64_t window_pixels(const Plan& plan) { return plan.depth / plan.mapping.source_channels; }

/// Threads share out the source channels, so no two meet in the weight.
template <typename Visit>
void for_each_piece(const Plan& plan, const Visit& visit) {
  const std::int64_t height = plan.mapping.kernel_height;
  const std::int64_t channel_size = window_pixels(plan) * plan.panel_width;
  const std::int64_t grain = 32 * 1024 / (plan.panels * height * channel_size);
  parallel_for(plan.mapping.source_channels, grain, [&](std::int64_t begin, std::int64_t end) {
    std::vector<float> buffer(MatrixPiece::most_channels * channel_size);
    for (; begin < end; begin += MatrixPiece::most_channels) {
      const std::int64_t channels = std::min(MatrixPiece::most_channels, end - begin);
      for (std::int64_t panel = 0; panel < plan.panels; ++panel) {
        for (std::int64_t row = 0; row < height; ++row) {
          visit(MatrixPiece{panel, row, begin, channels, buffer.data()});
        }
      }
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
#pragma GCC unroll 8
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

}  // namespace

void pack_weight(const Plan& plan, const float* weight, float* matrix) {
  for_each_piece(plan, [&](const MatrixPiece& piece) {
    std::fill_n(piece.buffer, window_pixels(plan) * piece.channels * plan.panel_width, 0.0F);
    for_each_weight(plan, piece, [=](float& entry, std::int64_t at) { entry = weight[at]; });
    for_each_stretch(plan, piece, [=](const float* buffer, std::int64_t at, std::int64_t length) {
      std::copy_n(buffer, length, matrix + at);
    });
  });
}

void unpack_gradient(const Plan& plan, const float* matrix, float* weight) {
  for_each_piece(plan, [&](const MatrixPiece& piece) {
    for_each_stretch(plan, piece, [=](float* buffer, std::int64_t at, std::int64_t length) {
      std::copy_n(matrix + at, length, buffer);
    });
    for_each_weight(plan, piece, [=](float entry, std::int64_t at) { weight[at] += entry; });
  });
}

}  // namespace flowrun::kernels::conv
