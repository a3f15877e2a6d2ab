#pragma once

#include "nodes/kernels/conv/blocks.h"
#include "nodes/kernels/conv/tiling.h"

// The transforms between the tiles of images and their points.
namespace flowrun::kernels::conv {

/// Some tiles, which count through all items, and their points on one side.
struct TileRange {
  std::int64_t first;
  std::int64_t count;
  float* points;  ///< The first tile's first.
  std::int64_t tile_stride;
  std::int64_t point_stride;
  float* scratch;  ///< Two halves, each of `half` floats.
  std::int64_t half;
};

template <InstructionSet>
void source_tiles_to_points(const Tiling& tiling, const TileRange& range, const Reader& source);

template <InstructionSet>
void points_to_target_tiles(const Tiling& tiling, const TileRange& range, const Writer& target);

/// The transpose of the function above. It also adds the gradient's pixels to `bias`.
template <InstructionSet>
void gradient_tiles_to_points(const Tiling& tiling, const TileRange& range, const Reader& gradient,
                              float* bias);

}  // namespace flowrun::kernels::conv
