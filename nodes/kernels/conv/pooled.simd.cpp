#include "nodes/kernels/conv/pooled.h"

#include <algorithm>

#include "nodes/kernels/conv/mixing.h"
#include "nodes/kernels/conv/multiply.h"
#include "nodes/kernels/conv/rows.h"

namespace flowrun::kernels::conv {
namespace {

class PooledWork {
 public:
  PooledWork(const Plan& plan, BlockIndex index, float* scratch)
      : plan_(plan),
        scheme_(*plan.scheme),
        first_group_(plan.groups * index.block / plan.blocks),
        groups_((plan.groups * (index.block + 1) / plan.blocks) - first_group_),
        first_column_(plan.panels * index.slice / plan.slices * plan.panel_width),
        columns_(std::min(plan.panels * (index.slice + 1) / plan.slices * plan.panel_width,
                          plan.target_tile) -
                 first_column_),
        sources_(scratch),
        targets_(sources_ + (scheme_.points * plan.source_point)),
        staged_(targets_ + (scheme_.points * plan.target_point)) {}

  PooledWork(const Plan& plan, const GroupRange& range)
      : plan_(plan),
        scheme_(*plan.scheme),
        first_group_(range.first),
        groups_(range.count),
        first_column_(0),
        columns_(plan.target_tile),
        sources_(range.sources),
        targets_(range.targets),
        staged_(range.staged) {}

  void convolve(const Reader& source, const float* matrix, const Writer& target) const {
    read_sources(source);
    for_each_product([&](const Product& product, std::int64_t offset, std::int64_t next) {
      Lookahead lookahead;
      lookahead.add(matrix + next, product.depth * plan_.panel_width);
      lookahead.spread_over(product.depth * groups_ * 2);
      Product forward = product;
      forward.b = matrix + offset;
      forward.lookahead = &lookahead;
      multiply(forward);
    });
    write_targets(target);
  }

  void sum_gradient(const Reader& source, const Reader& gradient, const GradientSums& sums) const {
    read_sources(source);
    read_gradient(gradient, sums);
    for_each_product([&](const Product& product, std::int64_t offset, std::int64_t next) {
      Lookahead lookahead;
      lookahead.add(sums.matrix + next, product.depth * plan_.panel_width);
      lookahead.spread_over(product.depth * groups_ * 2);
      multiply({.a = product.a,
                .a_row_stride = 1,
                .a_depth_stride = plan_.source_pitch,
                .b = product.c,
                .b_stride = plan_.target_pitch,
                .c = sums.matrix + offset,
                .c_stride = plan_.panel_width,
                .rows = product.depth,
                .depth = groups_,
                .width = product.width,
                .add = sums.started,
                .lookahead = &lookahead});
    });
  }

  void read_sources(const Reader& reader) const {
    for (std::int64_t group = 0; group < groups_; ++group) {
      const Place place = place_of(group);
      for (std::int64_t tile = 0; tile < scheme_.inputs; ++tile)
        read_row(reader, source_part(place, tile), staged_ + (tile * plan_.source_pitch));
      mix_rows({scheme_.to_points.data(), scheme_.points, scheme_.inputs}, staged_,
               plan_.source_pitch, sources_ + (group * plan_.source_pitch), plan_.source_point,
               plan_.source_tile);
    }
  }

  void write_targets(const Writer& target) const {
    for (std::int64_t group = 0; group < groups_; ++group) {
      const Place place = place_of(group);
      if (group + 1 < groups_) prefetch_targets(target.addend, place_of(group + 1));
      mix_rows({scheme_.to_outputs.data(), scheme_.outputs, scheme_.points},
               targets_ + (group * plan_.target_pitch), plan_.target_point, staged_,
               plan_.target_pitch, columns_);
      for (std::int64_t tile = 0; tile < scheme_.outputs; ++tile) {
        write_row(target, target_part(place, tile), staged_ + (tile * plan_.target_pitch),
                  target.bias + first_column_);
      }
    }
  }

  void read_gradient(const Reader& gradient, const GradientSums& sums) const {
    float* const bias = sums.bias + first_column_;
    if (!sums.started) fill_zeros(bias, columns_);
    for (std::int64_t group = 0; group < groups_; ++group) {
      const Place place = place_of(group);
      for (std::int64_t tile = 0; tile < scheme_.outputs; ++tile) {
        float* const row = staged_ + (tile * plan_.target_pitch);
        read_row(gradient, target_part(place, tile), row);
        add_floats(row, bias, columns_);
      }
      mix_rows({scheme_.to_outputs.data(), scheme_.points, scheme_.outputs, /*transposed=*/true},
               staged_, plan_.target_pitch, targets_ + (group * plan_.target_pitch),
               plan_.target_point, columns_);
    }
  }

 private:
  struct Place {
    std::int64_t item;
    std::int64_t row;
    std::int64_t tile;  ///< The group's first.
  };

  [[nodiscard]] Place place_of(std::int64_t group) const {
    const std::int64_t row = (first_group_ + group) / plan_.row_groups;
    const std::int64_t within = (first_group_ + group) % plan_.row_groups;
    const std::int64_t step = plan_.tile_step;
    return {row / plan_.mapping.target_height, row % plan_.mapping.target_height,
            (within / step * step * scheme_.outputs) + (within % step)};
  }

  [[nodiscard]] RowPart source_part(const Place& place, std::int64_t tile) const {
    const std::int64_t begin =
        plan_.source_origin + ((place.tile + (tile * plan_.tile_step)) * plan_.source_tile);
    return {place.item, place.row + plan_.first_source_row, begin, begin + plan_.source_tile};
  }

  [[nodiscard]] RowPart target_part(const Place& place, std::int64_t tile) const {
    const std::int64_t begin = plan_.target_origin +
                               ((place.tile + (tile * plan_.tile_step)) * plan_.target_tile) +
                               first_column_;
    return {place.item, place.row, begin, begin + columns_};
  }

  static void prefetch(const Image& image, const RowPart& part) {
    const RowPart inside = part.within(0, image.row_length);
    if (image.data == nullptr || part.row < 0 || part.row >= image.height) return;
    const float* const start = inside.start_in(image);
    for (std::int64_t at = 0; at < inside.length(); at += cache_line)
      __builtin_prefetch(start + at, /*rw=*/0, /*locality=*/2);
  }

  void prefetch_targets(const Image& image, const Place& place) const {
    for (std::int64_t tile = 0; tile < scheme_.outputs; ++tile)
      prefetch(image, target_part(place, tile));
  }

  /// Calls `visit(product, offset, next)` with the product's place in the matrix in place of its
  /// `b`, and the place of the one after it.
  template <class Visit>
  void for_each_product(const Visit& visit) const {
    constexpr std::int64_t longest = 192;  // Its rows of a panel stay in the first-level cache.
    const std::int64_t size = plan_.source_tile;
    const std::int64_t parts = (size + longest - 1) / longest;
    const auto offset_of = [&](std::int64_t part, std::int64_t column) {
      return ((first_column_ + column) * scheme_.points * size) +
             (size * part / parts * plan_.panel_width);
    };
    for (std::int64_t part = 0; part < scheme_.points * parts; ++part) {
      const std::int64_t point = part / parts;
      const std::int64_t first = (size * part / parts) - (point * size);
      for (std::int64_t column = 0; column < columns_; column += plan_.panel_width) {
        const bool is_last = column + plan_.panel_width >= columns_;
        visit(Product{.a = sources_ + (point * plan_.source_point) + first,
                      .a_row_stride = plan_.source_pitch,
                      .a_depth_stride = 1,
                      .b = nullptr,
                      .b_stride = plan_.panel_width,
                      .c = targets_ + (point * plan_.target_point) + column,
                      .c_stride = plan_.target_pitch,
                      .rows = groups_,
                      .depth = (size * (part + 1) / parts) - (size * part / parts),
                      .width = columns_ - column,
                      .add = first > 0},
              offset_of(part, column),
              is_last ? offset_of((part + 1) % (scheme_.points * parts), 0)
                      : offset_of(part, column + plan_.panel_width));
      }
    }
  }

  const Plan& plan_;
  const Scheme& scheme_;
  std::int64_t first_group_;
  std::int64_t groups_;
  std::int64_t first_column_;
  std::int64_t columns_;
  float* sources_;
  float* targets_;
  float* staged_;
};

}  // namespace

template <>
void convolve_pooled<simd::target>(const Plan& plan, BlockIndex index, const Reader& source,
                                   const float* matrix, const Writer& target, float* scratch) {
  PooledWork(plan, index, scratch).convolve(source, matrix, target);
}

template <>
void sum_pooled_gradient<simd::target>(const Plan& plan, BlockIndex index, const Reader& source,
                                       const Reader& target_gradient, const GradientSums& sums,
                                       float* scratch) {
  PooledWork(plan, index, scratch).sum_gradient(source, target_gradient, sums);
}

template <>
void sources_to_points<simd::target>(const Plan& plan, const GroupRange& range,
                                     const Reader& source) {
  PooledWork(plan, range).read_sources(source);
}

template <>
void points_to_targets<simd::target>(const Plan& plan, const GroupRange& range,
                                     const Writer& target) {
  PooledWork(plan, range).write_targets(target);
}

template <>
void gradient_to_points<simd::target>(const Plan& plan, const GroupRange& range,
                                      const Reader& gradient, const GradientSums& sums) {
  PooledWork(plan, range).read_gradient(gradient, sums);
}

template <>
void transform_taps<simd::target>(const Plan& plan, const float* from, float* to,
                                  std::int64_t length, bool backward) {
  const Scheme& scheme = *plan.scheme;
  const float* const factors = scheme.kernel_to_points.data();
  const std::int64_t tap_stride = plan.source_tile / plan.mapping.source_channels * length;
  const std::int64_t point_stride = plan.source_tile * plan.panel_width;
  if (backward) {
    mix_rows({factors, scheme.taps, scheme.points, /*transposed=*/true}, from, point_stride, to,
             tap_stride, length);
  } else {
    mix_rows({factors, scheme.points, scheme.taps}, from, tap_stride, to, point_stride, length);
  }
}

}  // namespace flowrun::kernels::conv
