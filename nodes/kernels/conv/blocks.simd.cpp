#include "nodes/kernels/conv/blocks.h"

#include <algorithm>

#include "nodes/kernels/conv/block_place.h"
#include "nodes/kernels/conv/multiply.h"
#include "nodes/kernels/conv/rows.h"
#include "nodes/kernels/conv/winograd.h"

namespace flowrun::kernels::conv {
namespace {

using simd::lanes;
using AcrossRows = Winograd<winograd_rows + 2>;
using AlongRow = Winograd<winograd_points>;

/// One matrix product of a block: target += source * matrix, for every group of tiles.
struct Factors {
  const float* source;
  std::int64_t matrix;  ///< An offset.
  float* target;
  std::int64_t depth;
  std::int64_t width;
  bool first;  ///< Of those for this target.
};

/// The work on one block and slice of a plan, in a worker's scratch memory.
class BlockWork {
 public:
  BlockWork(const Plan& plan, BlockIndex index, float* scratch)
      : plan_(plan),
        place_(plan, index),
        next_(plan, {.block = (index.block + 1) % plan.blocks, .slice = index.slice}),
        sources_(scratch),
        source_points_(sources_ + (plan.planes * plan.source_plane)),
        target_points_(source_points_ + (winograd_points * plan.source_point)),
        targets_(target_points_ + (winograd_points * plan.target_point)) {}

  void convolve(const Reader& source, const float* matrix, const Writer& target) const {
    Lookahead lookahead;
    place_.add_targets({target.image, target.elu_input, target.addend}, lookahead);
    next_.add_sources({source.image, source.leaky_output}, lookahead);
    lookahead.spread_over(place_.multiply_adds());

    read_sources(source);
    for (std::int64_t plane = 0; plane < plan_.planes; ++plane) {
      source_to_points(plane);
      for_each_product(plane, [&](const Factors& factors) {
        multiply({.a = factors.source,
                  .a_row_stride = plan_.source_pitch,
                  .a_depth_stride = 1,
                  .b = matrix + factors.matrix,
                  .b_stride = plan_.panel_width,
                  .c = factors.target,
                  .c_stride = plan_.target_pitch,
                  .rows = place_.groups,
                  .depth = factors.depth,
                  .width = factors.width,
                  .add = !factors.first,
                  .lookahead = &lookahead});
      });
      transform_target<AlongRow::points_to_outputs<4>, AlongRow::points_to_outputs<6>, false>(
          plane);
    }
    transform_planes<AcrossRows::points_to_outputs<winograd_rows>>(
        targets_, plan_.target_plane, place_.tiles * plan_.target_pitch);
    for_each_target_run([&](const RowPart& part, const float* staged) {
      write_row(target, part, staged, target.bias + place_.first_column);
    });
  }

  void sum_gradient(const Reader& source, const Reader& gradient, const GradientSums& sums) const {
    Lookahead lookahead;
    next_.add_sources({source.image}, lookahead);
    next_.add_targets({gradient.image, gradient.leaky_output}, lookahead);
    lookahead.spread_over(place_.multiply_adds());

    read_sources(source);
    for_each_target_run([&](const RowPart& part, float* to) { read_row(gradient, part, to); });
    sum_bias_gradient(sums);
    transform_planes<AcrossRows::outputs_to_points<winograd_rows>>(
        targets_, plan_.target_plane, place_.tiles * plan_.target_pitch);
    for (std::int64_t plane = 0; plane < plan_.planes; ++plane) {
      source_to_points(plane);
      transform_target<AlongRow::outputs_to_points<4>, AlongRow::outputs_to_points<6>, true>(plane);
      for_each_product(plane, [&](const Factors& factors) {
        multiply({.a = factors.source,
                  .a_row_stride = 1,
                  .a_depth_stride = plan_.source_pitch,
                  .b = factors.target,
                  .b_stride = plan_.target_pitch,
                  .c = sums.matrix + factors.matrix,
                  .c_stride = plan_.panel_width,
                  .rows = factors.depth,
                  .depth = place_.groups,
                  .width = factors.width,
                  .add = sums.started,
                  .lookahead = &lookahead});
      });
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

  template <typename Visit>
  void for_each_product(std::int64_t plane, const Visit& visit) const {
    for (std::int64_t column = 0; column < place_.columns; column += plan_.panel_width) {
      const std::int64_t width = place_.columns - column;
      const auto matrix_row = [&](std::int64_t row) {
        return ((place_.first_column + column) * plan_.planes * plan_.plane_depth) +
               (((plane * plan_.plane_depth) + row) * plan_.panel_width);
      };
      if (plan_.group_tiles > 1) {
        for (std::int64_t point = 0; point < winograd_points; ++point) {
          visit({source_points_ + (point * plan_.source_point),
                 matrix_row(point * plan_.source_tile),
                 target_points_ + (point * plan_.target_point) + column, plan_.source_tile, width,
                 true});
        }
        continue;
      }
      for (const Segment& segment : plan_.segments) {
        visit({source(plane) + segment.staged, matrix_row(segment.packed), target(plane) + column,
               segment.length, width, segment.packed == 0 && (plane == 0 || plan_.strip_rows > 1)});
      }
    }
  }

  void read_sources(const Reader& reader) const {
    const std::int64_t tiles = place_.source_tiles();
    const std::int64_t run = plan_.source_pitch == plan_.source_tile ? tiles : 1;
    for (std::int64_t plane = 0; plane < plan_.planes; ++plane) {
      for (std::int64_t tile = 0; tile < tiles; tile += run) {
        read_row(reader, place_.source_part(plane, tile, run),
                 source(plane) + (tile * plan_.source_pitch));
      }
    }
    transform_planes<AcrossRows::signal_to_points>(sources_, plan_.source_plane,
                                                   tiles * plan_.source_pitch);
  }

  template <typename Visit>
  void for_each_target_run(const Visit& visit) const {
    for (std::int64_t plane = 0; plane < plan_.strip_rows; ++plane) {
      for (std::int64_t tile = 0; tile < place_.tiles; tile += plan_.run_tiles) {
        visit(place_.target_part(plane, tile, std::min(plan_.run_tiles, place_.tiles - tile)),
              target(plane) + (tile * plan_.target_pitch));
      }
    }
  }

  void sum_bias_gradient(const GradientSums& sums) const {
    for (std::int64_t column = 0; column < place_.columns; column += lanes) {
      simd::Vec sum = {};
      for (std::int64_t plane = 0; plane < plan_.strip_rows; ++plane) {
        for (std::int64_t tile = 0; tile < place_.tiles; ++tile) {
          sum += simd::load(target(plane) + (tile * plan_.target_pitch) + column);
        }
      }
      float* total = sums.bias + place_.first_column + column;
      simd::store(total, sums.started ? sum + simd::load(total) : sum);
    }
  }

  // The transforms do nothing on an axis where the plan does not use Winograd's method.

  template <auto Transform>
  void transform_planes(float* planes, std::int64_t stride, std::int64_t length) const {
    if (plan_.strip_rows == 1) return;
    for (float* at = planes; at < planes + length; at += lanes) Transform(at, stride, at, stride);
  }

  /// Between each group of staged tiles and its points, over `width` floats of every tile.
  template <auto Transform, bool ToPoints>
  void transform_groups(float* tiles, float* points, std::int64_t pitch, std::int64_t point_stride,
                        std::int64_t width) const {
    if (plan_.group_tiles == 1) return;
    const std::int64_t group_stride = plan_.group_tiles * pitch;
    for (auto left = place_.groups; left > 0; --left, tiles += group_stride, points += pitch) {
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
    const auto transform = plan_.group_tiles == 4 ? &BlockWork::transform_groups<OfFour, ToPoints>
                                                  : &BlockWork::transform_groups<OfSix, ToPoints>;
    (this->*transform)(target(plane), target_points_, plan_.target_pitch, plan_.target_point,
                       place_.columns);
  }

  const Plan& plan_;
  BlockPlace place_;
  BlockPlace next_;  ///< What this worker most likely does next.
  float* sources_;
  float* source_points_;
  float* target_points_;
  float* targets_;
};

}  // namespace

template <>
void convolve_block<simd::target>(const Plan& plan, BlockIndex index, const Reader& source,
                                  const float* matrix, const Writer& target, float* scratch) {
  BlockWork(plan, index, scratch).convolve(source, matrix, target);
}

template <>
void sum_block_gradient<simd::target>(const Plan& plan, BlockIndex index, const Reader& source,
                                      const Reader& target_gradient, const GradientSums& sums,
                                      float* scratch) {
  BlockWork(plan, index, scratch).sum_gradient(source, target_gradient, sums);
}

template <>
void transform_strip_panel<simd::target>(const Plan& plan, const float* from, float* to,
                                         bool backward) {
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
  for (std::int64_t at = 0; at < size; at += 2 * lanes) {
    multiply({.a = shares[0],
              .a_row_stride = backward ? 1 : most_taps,
              .a_depth_stride = backward ? most_taps : 1,
              .b = from + at,
              .b_stride = size,
              .c = to + at,
              .c_stride = size,
              .rows = outputs,
              .depth = inputs,
              .width = size - at,
              .add = false});
  }
}

}  // namespace flowrun::kernels::conv
