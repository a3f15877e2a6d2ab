#include "nodes/kernels/conv/blocks.h"

#include <algorithm>

#include "nodes/kernels/conv/multiply.h"
#include "nodes/kernels/conv/rows.h"
#include "nodes/kernels/conv/winograd.h"

namespace flowrun::kernels::conv {
namespace {

using simd::lanes;
using AcrossRows = Winograd<winograd_rows + 2>;
using AlongRow = Winograd<winograd_points>;

/// One block and slice of a plan, in a worker's scratch memory.
class Block {
 public:
  Block(const Plan& plan, BlockIndex index, float* scratch)
      : plan_(plan),
        sources_(scratch),
        source_points_(sources_ + (plan.planes * plan.source_plane)),
        target_points_(source_points_ + (winograd_points * plan.source_point)),
        targets_(target_points_ + (winograd_points * plan.target_point)) {
    const std::int64_t strip = index.block / plan.strip_blocks % plan.strips;
    const std::int64_t dilation = plan.mapping.row_dilation;
    item_ = index.block / plan.strip_blocks / plan.strips;
    first_row_ = (strip / dilation * dilation * plan.strip_rows) + (strip % dilation);
    first_tile_ = index.block % plan.strip_blocks * plan.block_tiles;
    tiles_ = std::min(plan.block_tiles, plan.row_tiles - first_tile_);
    groups_ = tiles_ / plan.group_tiles;
    first_column_ = plan.panels * index.slice / plan.slices * plan.panel_width;
    const std::int64_t end_panel = plan.panels * (index.slice + 1) / plan.slices;
    columns_ = std::min(end_panel * plan.panel_width, plan.target_tile) - first_column_;
  }

  void convolve(const Reader& source, const float* matrix, const Writer& target) const {
    read_sources(source);
    for (std::int64_t plane = 0; plane < plan_.planes; ++plane) {
      if (plan_.group_tiles == 1) {
        convolve_plane(plane, matrix);
      } else {
        convolve_plane_at_points(plane, matrix);
      }
    }
    if (plan_.strip_rows > 1) {
      transform_planes<AcrossRows::points_to_outputs<winograd_rows>>(targets_, plan_.target_plane,
                                                                     tiles_ * plan_.target_pitch);
    }
    for_each_target_run([&](const RowPart& part, float* staged) {
      if (part.row < target.image.height) {
        write_row(target, part, staged, target.bias + first_column_);
      }
    });
  }

  void sum_gradient(const Reader& source, const Reader& target_gradient,
                    const GradientSums& sums) const {
    read_sources(source);
    for_each_target_run(
        [&](const RowPart& part, float* staged) { read_row(target_gradient, part, staged); });
    sum_bias_gradient(sums);
    if (plan_.strip_rows > 1) {
      transform_planes<AcrossRows::outputs_to_points<winograd_rows>>(targets_, plan_.target_plane,
                                                                     tiles_ * plan_.target_pitch);
    }
    for (std::int64_t plane = 0; plane < plan_.planes; ++plane) {
      if (plan_.group_tiles == 1) {
        sum_plane_gradient(plane, sums);
      } else {
        sum_plane_gradient_at_points(plane, sums);
      }
    }
  }

 private:
  [[nodiscard]] float* source(std::int64_t plane) const {
    return sources_ + (plane * plan_.source_plane);
  }
  /// Without Winograd's method, all source rows meet in one target row.
  [[nodiscard]] float* target(std::int64_t plane) const {
    return targets_ + (plan_.strip_rows > 1 ? plane * plan_.target_plane : 0);
  }
  /// Where a row of a plane starts in the panel of this slice's `column`.
  [[nodiscard]] std::int64_t matrix_offset(std::int64_t column, std::int64_t plane,
                                           std::int64_t row) const {
    return ((first_column_ + column) * plan_.planes * plan_.plane_depth) +
           (((plane * plan_.plane_depth) + row) * plan_.panel_width);
  }

  void read_sources(const Reader& reader) const {
    const std::int64_t tiles = tiles_ + plan_.window_tiles - 1;
    const std::int64_t run = plan_.source_pitch == plan_.source_tile ? tiles : 1;
    for (std::int64_t plane = 0; plane < plan_.planes; ++plane) {
      const std::int64_t row =
          first_row_ + plan_.first_source_row + (plane * plan_.mapping.row_dilation);
      for (std::int64_t tile = 0; tile < tiles; tile += run) {
        const std::int64_t begin = plan_.source_origin + ((first_tile_ + tile) * plan_.source_tile);
        read_row(reader, {item_, row, begin, begin + (run * plan_.source_tile)},
                 source(plane) + (tile * plan_.source_pitch));
      }
    }
    if (plan_.strip_rows > 1) {
      transform_planes<AcrossRows::signal_to_points>(sources_, plan_.source_plane,
                                                     tiles * plan_.source_pitch);
    }
  }

  template <typename Visit>
  void for_each_target_run(const Visit& visit) const {
    for (std::int64_t plane = 0; plane < plan_.strip_rows; ++plane) {
      const std::int64_t row = first_row_ + (plane * plan_.mapping.row_dilation);
      for (std::int64_t tile = 0; tile < tiles_; tile += plan_.run_tiles) {
        const std::int64_t begin =
            plan_.target_origin + ((first_tile_ + tile) * plan_.target_tile) + first_column_;
        const std::int64_t length = std::min(plan_.run_tiles, tiles_ - tile) * columns_;
        visit({item_, row, begin, begin + length}, target(plane) + (tile * plan_.target_pitch));
      }
    }
  }

  template <auto Transform>
  static void transform_planes(float* planes, std::int64_t stride, std::int64_t length) {
    for (float* at = planes; at < planes + length; at += lanes) Transform(at, stride, at, stride);
  }

  /// Between each group of staged tiles and its points, over `width` floats of every tile.
  template <auto Transform, bool ToPoints>
  void transform_groups(float* tiles, float* points, std::int64_t pitch, std::int64_t point_stride,
                        std::int64_t width) const {
    const std::int64_t group_stride = plan_.group_tiles * pitch;
    for (std::int64_t left = groups_; left > 0; --left, tiles += group_stride, points += pitch) {
      for (std::int64_t at = 0; at < width; at += lanes) {
        if constexpr (ToPoints) {
          Transform(tiles + at, pitch, points + at, point_stride);
        } else {
          Transform(points + at, point_stride, tiles + at, pitch);
        }
      }
    }
  }

  void source_to_points(std::int64_t plane) const {
    transform_groups<AlongRow::signal_to_points, true>(
        source(plane), source_points_, plan_.source_pitch, plan_.source_point, plan_.source_tile);
  }

  template <auto OfFour, auto OfSix, bool ToPoints>
  void transform_target(std::int64_t plane) const {
    const auto transform = plan_.group_tiles == 4 ? &Block::transform_groups<OfFour, ToPoints>
                                                  : &Block::transform_groups<OfSix, ToPoints>;
    (this->*transform)(target(plane), target_points_, plan_.target_pitch, plan_.target_point,
                       columns_);
  }

  void convolve_plane(std::int64_t plane, const float* matrix) const {
    for (std::int64_t column = 0; column < columns_; column += plan_.panel_width) {
      for (const Segment& segment : plan_.segments) {
        multiply({.a = source(plane) + segment.staged,
                  .a_row_stride = plan_.source_pitch,
                  .a_depth_stride = 1,
                  .b = matrix + matrix_offset(column, plane, segment.packed),
                  .b_stride = plan_.panel_width,
                  .c = target(plane) + column,
                  .c_stride = plan_.target_pitch,
                  .rows = tiles_,
                  .depth = segment.length,
                  .width = columns_ - column,
                  .add = segment.packed > 0 || (plane > 0 && plan_.strip_rows == 1)});
      }
    }
  }

  void convolve_plane_at_points(std::int64_t plane, const float* matrix) const {
    source_to_points(plane);
    for (std::int64_t column = 0; column < columns_; column += plan_.panel_width) {
      for (std::int64_t point = 0; point < winograd_points; ++point) {
        multiply({.a = source_points_ + (point * plan_.source_point),
                  .a_row_stride = plan_.source_pitch,
                  .a_depth_stride = 1,
                  .b = matrix + matrix_offset(column, plane, point * plan_.source_tile),
                  .b_stride = plan_.panel_width,
                  .c = target_points_ + (point * plan_.target_point) + column,
                  .c_stride = plan_.target_pitch,
                  .rows = groups_,
                  .depth = plan_.source_tile,
                  .width = columns_ - column,
                  .add = false});
      }
    }
    transform_target<AlongRow::points_to_outputs<4>, AlongRow::points_to_outputs<6>, false>(plane);
  }

  void sum_bias_gradient(const GradientSums& sums) const {
    for (std::int64_t column = 0; column < columns_; column += lanes) {
      simd::Vec sum = {};
      for (std::int64_t plane = 0; plane < plan_.strip_rows; ++plane) {
        for (std::int64_t tile = 0; tile < tiles_; ++tile) {
          sum += simd::load(target(plane) + (tile * plan_.target_pitch) + column);
        }
      }
      float* total = sums.bias + first_column_ + column;
      simd::store(total, sums.started ? sum + simd::load(total) : sum);
    }
  }

  void sum_plane_gradient(std::int64_t plane, const GradientSums& sums) const {
    for (std::int64_t column = 0; column < columns_; column += plan_.panel_width) {
      for (const Segment& segment : plan_.segments) {
        multiply({.a = source(plane) + segment.staged,
                  .a_row_stride = 1,
                  .a_depth_stride = plan_.source_pitch,
                  .b = target(plane) + column,
                  .b_stride = plan_.target_pitch,
                  .c = sums.matrix + matrix_offset(column, plane, segment.packed),
                  .c_stride = plan_.panel_width,
                  .rows = segment.length,
                  .depth = tiles_,
                  .width = columns_ - column,
                  .add = sums.started});
      }
    }
  }

  void sum_plane_gradient_at_points(std::int64_t plane, const GradientSums& sums) const {
    source_to_points(plane);
    transform_target<AlongRow::outputs_to_points<4>, AlongRow::outputs_to_points<6>, true>(plane);
    for (std::int64_t column = 0; column < columns_; column += plan_.panel_width) {
      for (std::int64_t point = 0; point < winograd_points; ++point) {
        multiply({.a = source_points_ + (point * plan_.source_point),
                  .a_row_stride = 1,
                  .a_depth_stride = plan_.source_pitch,
                  .b = target_points_ + (point * plan_.target_point) + column,
                  .b_stride = plan_.target_pitch,
                  .c = sums.matrix + matrix_offset(column, plane, point * plan_.source_tile),
                  .c_stride = plan_.panel_width,
                  .rows = plan_.source_tile,
                  .depth = groups_,
                  .width = columns_ - column,
                  .add = sums.started});
      }
    }
  }

  const Plan& plan_;
  float* sources_;
  float* source_points_;
  float* target_points_;
  float* targets_;
  std::int64_t item_;
  std::int64_t first_row_;
  std::int64_t first_tile_;
  std::int64_t tiles_;
  std::int64_t groups_;
  std::int64_t first_column_;  ///< The slice's place in a target tile.
  std::int64_t columns_;
};

}  // namespace

template <>
void convolve_block<simd::target>(const Plan& plan, BlockIndex index, const Reader& source,
                                  const float* matrix, const Writer& target, float* scratch) {
  Block(plan, index, scratch).convolve(source, matrix, target);
}

template <>
void sum_block_gradient<simd::target>(const Plan& plan, BlockIndex index, const Reader& source,
                                      const Reader& target_gradient, const GradientSums& sums,
                                      float* scratch) {
  Block(plan, index, scratch).sum_gradient(source, target_gradient, sums);
}

template <>
void transform_matrix<simd::target>(const Plan& plan, const float* from, float* to, bool backward) {
  constexpr std::int64_t most_taps = 3 * 5;
  const bool along_row = plan.group_tiles > 1;
  const std::int64_t row_taps = along_row ? plan.window_tiles : 1;
  const std::int64_t row_points = along_row ? winograd_points : 1;
  const std::int64_t taps = 3 * row_taps;
  const std::int64_t points = plan.planes * row_points;
  float shares[(winograd_rows + 2) * winograd_points][most_taps];
  for (std::int64_t point = 0; point < points; ++point) {
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      shares[point][tap] = static_cast<float>(
          AcrossRows::kernel_share(point / row_points, tap / row_taps, 3) *
          (along_row ? AlongRow::kernel_share(point % row_points, tap % row_taps, row_taps) : 1));
    }
  }

  const std::int64_t size = plan.depth / row_taps * plan.panel_width;  // Of one tap in one panel.
  const std::int64_t inputs = backward ? points : taps;
  const std::int64_t outputs = backward ? taps : points;
  for (std::int64_t panel = 0; panel < plan.panels; ++panel) {
    for (std::int64_t at = 0; at < size; at += 2 * lanes) {
      multiply({.a = shares[0],
                .a_row_stride = backward ? 1 : most_taps,
                .a_depth_stride = backward ? most_taps : 1,
                .b = from + (panel * inputs * size) + at,
                .b_stride = size,
                .c = to + (panel * outputs * size) + at,
                .c_stride = size,
                .rows = outputs,
                .depth = inputs,
                .width = size - at,
                .add = false});
    }
  }
}

}  // namespace flowrun::kernels::conv
