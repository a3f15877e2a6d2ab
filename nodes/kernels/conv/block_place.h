#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>

#include "nodes/kernels/conv/lookahead.h"
#include "nodes/kernels/conv/rows.h"

namespace flowrun::kernels::conv::inline FLOWRUN_SIMD {

/// Where one block and slice of a plan lie in the source and in the target.
struct BlockPlace {
  BlockPlace(const Plan& whole, BlockIndex index) : plan(whole) {
    const std::int64_t strip = index.block / plan.strip_blocks % plan.strips;
    const std::int64_t dilation = plan.mapping.row_dilation;
    item = index.block / plan.strip_blocks / plan.strips;
    first_row = (strip / dilation * dilation * plan.strip_rows) + (strip % dilation);
    first_tile = index.block % plan.strip_blocks * plan.block_tiles;
    tiles = std::min(plan.block_tiles, plan.row_tiles - first_tile);
    groups = tiles / plan.group_tiles;
    first_column = plan.panels * index.slice / plan.slices * plan.panel_width;
    const std::int64_t end_panel = plan.panels * (index.slice + 1) / plan.slices;
    columns = std::min(end_panel * plan.panel_width, plan.target_tile) - first_column;
  }

  [[nodiscard]] std::int64_t source_tiles() const { return tiles + plan.window_tiles - 1; }

  /// Of vectors.
  [[nodiscard]] std::int64_t multiply_adds() const {
    return plan.planes * plan.plane_depth * groups * ((columns + simd::lanes - 1) / simd::lanes);
  }

  /// `count` tiles from the block's `tile` on.
  [[nodiscard]] RowPart source_part(std::int64_t plane, std::int64_t tile,
                                    std::int64_t count) const {
    const std::int64_t begin = plan.source_origin + ((first_tile + tile) * plan.source_tile);
    return {item, first_row + plan.first_source_row + (plane * plan.mapping.row_dilation), begin,
            begin + (count * plan.source_tile)};
  }

  /// From the slice's start in the first of these tiles to its end in the last.
  [[nodiscard]] RowPart target_part(std::int64_t plane, std::int64_t tile,
                                    std::int64_t count) const {
    const std::int64_t begin =
        plan.target_origin + ((first_tile + tile) * plan.target_tile) + first_column;
    return {item, first_row + (plane * plan.mapping.row_dilation), begin,
            begin + ((count - 1) * plan.target_tile) + columns};
  }

  void add_sources(std::initializer_list<Image> images, Lookahead& lookahead) const {
    for (std::int64_t plane = 0; plane < plan.planes; ++plane) {
      for (const Image& image : images) lookahead.add(image, source_part(plane, 0, source_tiles()));
    }
  }

  void add_targets(std::initializer_list<Image> images, Lookahead& lookahead) const {
    if (plan.slices > 1) return;  // Most of the stretch would be other slices'.
    for (std::int64_t plane = 0; plane < plan.strip_rows; ++plane) {
      for (const Image& image : images) lookahead.add(image, target_part(plane, 0, tiles));
    }
  }

  const Plan& plan;
  std::int64_t item;
  std::int64_t first_row;
  std::int64_t first_tile;
  std::int64_t tiles;
  std::int64_t groups;
  std::int64_t first_column;  ///< The slice's place in a target tile.
  std::int64_t columns;
};

}  // namespace flowrun::kernels::conv::inline FLOWRUN_SIMD
