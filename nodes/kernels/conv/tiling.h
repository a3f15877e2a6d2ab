#pragma once

#include <cstdint>
#include <vector>

#include "nodes/kernels/conv/plan.h"

// A convolution of wide images, cut into tiles. A tile's source pixels are transformed along both
// axes to points, each point has one product of channels by channels, and the results are
// transformed to the tile's target pixels. A stride splits an axis into phases, each of which is a
// filter without a stride and has points of its own.
namespace flowrun::kernels::conv {

struct TiledAxis {
  /// A tile's first pixel on one side.
  struct Start {
    std::int64_t source;
    std::int64_t target;
  };

  std::int64_t inputs = 0;  ///< The source pixels of a tile.
  std::int64_t outputs = 0;
  std::int64_t points = 0;
  std::int64_t spacing = 1;             ///< Between the pixels of a tile.
  std::vector<float> to_points;         ///< [points][inputs]
  std::vector<float> kernel_to_points;  ///< [points][taps]
  std::vector<float> to_outputs;        ///< [outputs][points]
  std::vector<Start> tiles;
};

struct Tiling {
  /// Chooses the tiles that cost least in products and in memory traffic together.
  Tiling(const Mapping& mapping, InstructionSet instructions);

  /// Whether a plan cannot do it, or would do it more slowly.
  static bool suits(const Mapping& mapping);

  [[nodiscard]] std::int64_t points() const { return rows.points * columns.points; }
  [[nodiscard]] std::int64_t item_tiles() const {
    return std::ssize(rows.tiles) * std::ssize(columns.tiles);
  }

  InstructionSet set;
  std::int64_t items;
  std::int64_t source_channels;
  std::int64_t target_channels;
  TiledAxis rows;
  TiledAxis columns;
};

}  // namespace flowrun::kernels::conv
