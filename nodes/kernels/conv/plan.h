#pragma once

#include <cstdint>
#include <vector>

#include "nodes/kernels/conv/scheme.h"
#include "nodes/kernels/instruction_set.h"

// With channels last, a row of an image is one run of floats, and any convolution along it is a
// matrix product: tile t of the target row is the source's window that starts at t * source_tile,
// times one matrix. A tile holds several pixels where the convolution is transposed, and where one
// pixel would not fill a vector. A plan holds these sizes and cuts the work into blocks.
namespace flowrun::kernels::conv {

/// How target pixels depend on source pixels.
struct Mapping {
  /// A convolution gathers: target[x] += source[x * stride + tap * dilation - left] * weight[tap].
  /// Its transpose scatters: target[x * stride + tap * dilation - left] += source[x] * weight[tap].
  bool scatter = false;
  std::int64_t source_channels = 0;
  std::int64_t target_channels = 0;
  std::int64_t kernel_height = 0;
  std::int64_t kernel_width = 0;
  std::int64_t row_stride = 1;  ///< Only tiling.h takes another.
  std::int64_t stride = 0;
  std::int64_t row_dilation = 0;
  std::int64_t dilation = 0;
  std::int64_t top = 0;
  std::int64_t left = 0;
  std::int64_t items = 0;
  std::int64_t target_height = 0;
  std::int64_t target_begin = 0;  ///< Negative to include the padding in a scatter's target.
  std::int64_t target_end = 0;
  double weight_scale = 1;  ///< Only tiling.h takes another.
  bool may_pool = false;    ///< An output may depend, by rounding, on inputs beside its window.
};

constexpr std::int64_t cache_line = 16;  ///< In floats.

/// Rows that are a multiple of 512 bytes apart would compete for a few sets of the cache.
constexpr std::int64_t skewed(std::int64_t size) {
  return size % 128 == 0 ? size + cache_line : size;
}

/// Winograd's method makes this many rows from a kernel of three, with two products more.
constexpr int winograd_rows = 4;
/// Along a row it uses this many products for 4 tiles (window of 5 tiles) or 6 (window of 3).
constexpr int winograd_points = 8;

/// A stretch of a window that is multiplied in one go.
struct Segment {
  std::int64_t staged = 0;  ///< Its offset from the window's start in the staged row.
  std::int64_t packed = 0;  ///< Its first row of the matrix.
  std::int64_t length = 0;
};

/// Sizes and offsets count floats unless their names say otherwise.
struct Plan {
  Mapping mapping;
  InstructionSet set = InstructionSet::aten;

  // Tiles and windows.
  std::int64_t tile_pixels = 0;
  std::int64_t source_tile = 0;
  std::int64_t target_tile = 0;
  std::int64_t source_origin = 0;  ///< Where the first window starts in a row.
  std::int64_t target_origin = 0;
  std::int64_t first_source_row = 0;  ///< For target row 0.
  std::int64_t window_tiles = 0;
  std::vector<std::int64_t> taps;  ///< [window pixel in use][tile pixel]; -1 where there is none.

  // The matrix is stored as [panel][plane][depth][panel_width].
  std::int64_t depth = 0;
  std::int64_t panel_width = 0;
  std::int64_t panels = 0;
  std::vector<Segment> segments;

  // Winograd's method, which changes the planes and the depth of the matrix.
  std::int64_t strip_rows = 1;   ///< Target rows made together: 1, or `winograd_rows`.
  std::int64_t group_tiles = 1;  ///< Tiles made together: 1, 4 or 6.
  std::int64_t planes = 0;       ///< Source rows that a strip reads.
  std::int64_t plane_depth = 0;

  // Wide layers of one row take the path of pooled.h instead. A group is the tiles that the scheme
  // makes together, and a block is some groups, from any rows and items.
  const Scheme* scheme = nullptr;
  std::int64_t tile_step = 1;  ///< From one tile of a group to the next.
  std::int64_t row_groups = 0;
  std::int64_t groups = 0;
  bool is_wide = false;  ///< The widest of them take that of wide.h.

  // A block is some tiles of one strip. A slice is some panels.
  std::int64_t row_tiles = 0;
  std::int64_t block_tiles = 0;
  std::int64_t strip_blocks = 0;
  std::int64_t strips = 0;  ///< Of one item.
  std::int64_t blocks = 0;
  std::int64_t slices = 0;
  std::int64_t run_tiles = 0;  ///< Target tiles that are contiguous when staged, to a limit.

  // A worker's scratch memory: planes of source and target, then Winograd points of each.
  std::int64_t source_pitch = 0;  ///< From one staged tile to the next.
  std::int64_t target_pitch = 0;
  std::int64_t source_plane = 0;
  std::int64_t target_plane = 0;
  std::int64_t source_point = 0;
  std::int64_t target_point = 0;
  std::int64_t scratch = 0;
};

Plan make_plan(const Mapping& mapping, InstructionSet set, int workers);

}  // namespace flowrun::kernels::conv
