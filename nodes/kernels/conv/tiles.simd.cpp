#include "nodes/kernels/conv/tiles.h"

#include "nodes/kernels/conv/mixing.h"
#include "nodes/kernels/conv/rows.h"

namespace flowrun::kernels::conv {
namespace {

/// The source's side of a tiling, or the target's. A tile is staged as [row][column][channel].
class TileSide {
 public:
  TileSide(const Tiling& tiling, const TileRange& range, bool is_source)
      : tiling_(tiling),
        range_(range),
        is_source_(is_source),
        channels_(is_source ? tiling.source_channels : tiling.target_channels),
        height_(is_source ? tiling.rows.inputs : tiling.rows.outputs),
        width_(is_source ? tiling.columns.inputs : tiling.columns.outputs),
        row_length_(width_ * channels_),
        pitch_(skewed(row_length_)) {}

  /// Calls `visit(part, staged)` for each run of the tile's pixels that is contiguous in the image.
  template <class Visit>
  void for_each_run(std::int64_t index, const Visit& visit) const {
    const std::int64_t tile = range_.first + index;
    const std::int64_t across = std::ssize(tiling_.columns.tiles);
    const std::int64_t top = start_of(tiling_.rows, tile % tiling_.item_tiles() / across);
    const std::int64_t left = start_of(tiling_.columns, tile % across);
    const std::int64_t run = tiling_.columns.spacing == 1 ? width_ : 1;
    for (std::int64_t row = 0; row < height_; ++row) {
      for (std::int64_t column = 0; column < width_; column += run) {
        const std::int64_t begin = (left + (column * tiling_.columns.spacing)) * channels_;
        visit(RowPart{tile / tiling_.item_tiles(), top + (row * tiling_.rows.spacing), begin,
                      begin + (run * channels_)},
              range_.scratch + (row * pitch_) + (column * channels_));
      }
    }
  }

  void to_points(std::int64_t index) const {
    mix_rows(mixing_of(tiling_.rows), range_.scratch, pitch_, halfway(0), pitch_, row_length_);
    for (std::int64_t row = 0; row < tiling_.rows.points; ++row) {
      mix_rows(mixing_of(tiling_.columns), halfway(row), channels_, points(index, row),
               range_.point_stride, channels_);
    }
  }

  void from_points(std::int64_t index) const {
    const TiledAxis& rows = tiling_.rows;
    const TiledAxis& columns = tiling_.columns;
    for (std::int64_t row = 0; row < rows.points; ++row) {
      mix_rows({columns.to_outputs.data(), width_, columns.points}, points(index, row),
               range_.point_stride, halfway(row), channels_, channels_);
    }
    mix_rows({rows.to_outputs.data(), height_, rows.points}, halfway(0), pitch_, range_.scratch,
             pitch_, row_length_);
  }

 private:
  [[nodiscard]] std::int64_t start_of(const TiledAxis& axis, std::int64_t tile) const {
    return is_source_ ? axis.tiles[tile].source : axis.tiles[tile].target;
  }
  [[nodiscard]] Mixing mixing_of(const TiledAxis& axis) const {
    return is_source_ ? Mixing{axis.to_points.data(), axis.points, axis.inputs}
                      : Mixing{axis.to_outputs.data(), axis.points, axis.outputs, true};
  }
  /// The tile with only its rows transformed.
  [[nodiscard]] float* halfway(std::int64_t row) const {
    return range_.scratch + range_.half + (row * pitch_);
  }
  [[nodiscard]] float* points(std::int64_t index, std::int64_t row) const {
    return range_.points + (index * range_.tile_stride) +
           (row * tiling_.columns.points * range_.point_stride);
  }

  const Tiling& tiling_;
  const TileRange& range_;
  bool is_source_;
  std::int64_t channels_;
  std::int64_t height_;
  std::int64_t width_;
  std::int64_t row_length_;
  std::int64_t pitch_;
};

}  // namespace

template <>
void source_tiles_to_points<simd::target>(const Tiling& tiling, const TileRange& range,
                                          const Reader& source) {
  const TileSide side(tiling, range, /*is_source=*/true);
  for (std::int64_t index = 0; index < range.count; ++index) {
    side.for_each_run(index,
                      [&](const RowPart& part, float* staged) { read_row(source, part, staged); });
    side.to_points(index);
  }
}

template <>
void points_to_target_tiles<simd::target>(const Tiling& tiling, const TileRange& range,
                                          const Writer& target) {
  const TileSide side(tiling, range, /*is_source=*/false);
  for (std::int64_t index = 0; index < range.count; ++index) {
    side.from_points(index);
    side.for_each_run(index, [&](const RowPart& part, const float* staged) {
      if (part.row >= 0) write_row(target, part, staged, target.bias);
    });
  }
}

template <>
void gradient_tiles_to_points<simd::target>(const Tiling& tiling, const TileRange& range,
                                            const Reader& gradient, float* bias) {
  const TileSide side(tiling, range, /*is_source=*/false);
  const std::int64_t channels = tiling.target_channels;
  for (std::int64_t index = 0; index < range.count; ++index) {
    side.for_each_run(index, [&](const RowPart& part, float* staged) {
      read_row(gradient, part, staged);
      for (const float* pixel = staged; pixel < staged + part.length(); pixel += channels)
        add_floats(pixel, bias, channels);
    });
    side.to_points(index);
  }
}

}  // namespace flowrun::kernels::conv
