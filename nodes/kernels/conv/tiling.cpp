#include "nodes/kernels/conv/tiling.h"

#include <algorithm>
#include <limits>

namespace flowrun::kernels::conv {
namespace {

/// One axis of a mapping.
struct AxisShape {
  bool scatter;
  std::int64_t taps;
  std::int64_t stride;
  std::int64_t dilation;
  std::int64_t padding;
  std::int64_t begin;
  std::int64_t end;

  [[nodiscard]] std::int64_t taps_of(std::int64_t phase) const {
    return (taps - phase + stride - 1) / stride;
  }
  [[nodiscard]] std::int64_t phases() const { return std::min(stride, taps); }
};

/// `size` is the number of outputs of each phase's filter.
void place_tiles(TiledAxis& axis, const AxisShape& shape, std::int64_t size) {
  const std::int64_t stride = shape.stride;
  const std::int64_t step = shape.scatter ? stride : 1;
  const std::int64_t first = shape.begin - ((shape.begin + shape.padding) % step);
  for (std::int64_t band = first; band < shape.end; band += size * step * shape.dilation) {
    for (std::int64_t target = band; target < std::min(band + shape.dilation, shape.end);
         ++target) {
      const std::int64_t source = shape.scatter ? ((target + shape.padding) / stride) -
                                                      ((shape.taps_of(0) - 1) * shape.dilation)
                                                : (target * stride) - shape.padding;
      axis.tiles.push_back({source, target});
    }
  }
}

/// A gather's phases read different pixels for the same outputs, and a scatter's the reverse.
void add_phase(TiledAxis& axis, const AxisShape& shape, const Scheme& scheme, std::int64_t phase,
               std::int64_t first_point) {
  const auto interleaved = [&](std::int64_t index) { return (index * shape.stride) + phase; };
  for (std::int64_t point = 0; point < scheme.points; ++point) {
    const std::int64_t row = first_point + point;
    for (std::int64_t n = 0; n < scheme.inputs; ++n) {
      const std::int64_t input =
          shape.scatter ? n + shape.taps_of(0) - scheme.taps : interleaved(n);
      axis.to_points[(row * axis.inputs) + input] = scheme.to_points[(point * scheme.inputs) + n];
    }
    for (std::int64_t n = 0; n < scheme.taps; ++n) {
      axis.kernel_to_points[(row * shape.taps) +
                            interleaved(shape.scatter ? scheme.taps - 1 - n : n)] =
          scheme.kernel_to_points[(point * scheme.taps) + n];
    }
    for (std::int64_t n = 0; n < scheme.outputs; ++n) {
      axis.to_outputs[((shape.scatter ? interleaved(n) : n) * axis.points) + row] =
          scheme.to_outputs[(n * scheme.points) + point];
    }
  }
}

TiledAxis tiled_axis(const AxisShape& shape, std::int64_t size) {
  TiledAxis axis;
  axis.inputs =
      shape.scatter ? size + shape.taps_of(0) - 1 : ((size - 1) * shape.stride) + shape.taps;
  axis.outputs = shape.scatter ? size * shape.stride : size;
  axis.points = shape.taps + (shape.phases() * (size - 1));
  axis.spacing = shape.dilation;
  axis.to_points.resize(axis.points * axis.inputs);
  axis.kernel_to_points.resize(axis.points * shape.taps);
  axis.to_outputs.resize(axis.outputs * axis.points);
  for (std::int64_t phase = 0, point = 0; phase < shape.phases(); ++phase) {
    const Scheme& scheme = scheme_for(shape.taps_of(phase), size);
    add_phase(axis, shape, scheme, phase, point);
    point += scheme.points;
  }
  place_tiles(axis, shape, size);
  return axis;
}

std::vector<TiledAxis> choices_for(const AxisShape& shape, std::int64_t most_inputs) {
  std::vector<TiledAxis> choices = {tiled_axis(shape, 1)};
  for (const std::int64_t size : {2, 4, 6}) {
    if (shape.taps_of(0) > 1 && size + shape.taps_of(0) - 1 <= most_inputs)
      choices.push_back(tiled_axis(shape, size));
  }
  return choices;
}

}  // namespace

Tiling::Tiling(const Mapping& mapping, InstructionSet instructions)
    : set(instructions),
      items(mapping.items),
      source_channels(mapping.source_channels),
      target_channels(mapping.target_channels) {
  // What a float that is made and then read costs, in multiplications.
  constexpr std::int64_t weight_cost = 80;
  constexpr std::int64_t signal_cost = 60;
  constexpr std::int64_t most_row_inputs = 6;  // The largest tiles on both axes would round badly.
  const std::vector<TiledAxis> across =
      choices_for({mapping.scatter, mapping.kernel_width, mapping.stride, mapping.dilation,
                   mapping.left, mapping.target_begin, mapping.target_end},
                  Scheme::most_real_inputs);
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (const TiledAxis& down :
       choices_for({mapping.scatter, mapping.kernel_height, mapping.row_stride,
                    mapping.row_dilation, mapping.top, 0, mapping.target_height},
                   most_row_inputs)) {
    for (const TiledAxis& along : across) {
      const std::int64_t tiles = items * std::ssize(down.tiles) * std::ssize(along.tiles);
      const std::int64_t cost = down.points * along.points *
                                (((tiles + weight_cost) * source_channels * target_channels) +
                                 (signal_cost * tiles * (source_channels + target_channels)));
      if (cost >= least) continue;
      least = cost;
      rows = down;
      columns = along;
    }
  }
}

bool Tiling::suits(const Mapping& mapping) {
  constexpr std::int64_t wide_matrix = 12 * 1024;
  return mapping.row_stride > 1 ||
         (mapping.kernel_height > 1 && (mapping.stride == 1 || mapping.dilation == 1) &&
          mapping.source_channels * mapping.target_channels >= wide_matrix);
}

}  // namespace flowrun::kernels::conv
