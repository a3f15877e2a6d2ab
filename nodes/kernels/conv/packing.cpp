#include "nodes/kernels/conv/packing.h"

#include <algorithm>

#include "nodes/kernels/parallel.h"

namespace flowrun::kernels::conv {
namespace {

/// For source channel 0 and kernel row 0, the place in the weight of each entry of the matrix, as
/// [panel][window pixel][panel_width]; -1 for the zeros.
std::vector<std::int64_t> weight_places(const Plan& plan, std::int64_t pixels,
                                        std::int64_t target_stride) {
  const std::int64_t channels = plan.mapping.target_channels;
  std::vector<std::int64_t> places(plan.panels * pixels * plan.panel_width, -1);
  for (std::int64_t column = 0; column < plan.target_tile; ++column) {
    const std::int64_t first =
        (column / plan.panel_width * pixels * plan.panel_width) + (column % plan.panel_width);
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
      const std::int64_t tap = plan.taps[(pixel * plan.tile_pixels) + (column / channels)];
      if (tap < 0) continue;
      places[first + (pixel * plan.panel_width)] = (column % channels * target_stride) + tap;
    }
  }
  return places;
}

/// Calls `visit(matrix offset, weight offset, places)` for each row of each panel. Threads share
/// out the source channels, so no two meet in a weight, and take a few at a time to stay in the
/// cache.
template <typename Visit>
void for_each_panel_row(const Plan& plan, const Visit& visit) {
  constexpr std::int64_t few = 8;
  const Mapping& mapping = plan.mapping;
  const std::int64_t height = mapping.kernel_height;
  const std::int64_t area = height * mapping.kernel_width;
  const std::int64_t channels = mapping.source_channels;
  const std::int64_t pixels = plan.depth / channels;
  const std::int64_t source_stride = mapping.scatter ? mapping.target_channels * area : area;
  const std::vector<std::int64_t> places =
      weight_places(plan, pixels, mapping.scatter ? area : channels * area);

  const auto visit_channels = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t panel = 0; panel < plan.panels; ++panel) {
      for (std::int64_t row = 0; row < height; ++row) {
        const std::int64_t row_offset =
            (mapping.scatter ? height - 1 - row : row) * mapping.kernel_width;
        for (std::int64_t channel = begin; channel < end; ++channel) {
          for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
            visit(((((panel * height) + row) * plan.depth) + (pixel * channels) + channel) *
                      plan.panel_width,
                  (channel * source_stride) + row_offset,
                  &places[((panel * pixels) + pixel) * plan.panel_width]);
          }
        }
      }
    }
  };
  const std::int64_t grain = 32 * 1024 / (std::ssize(places) * height);
  parallel_for(channels, grain, [&](std::int64_t begin, std::int64_t end) {
    for (; begin < end; begin += few) visit_channels(begin, std::min(begin + few, end));
  });
}

}  // namespace

void pack_weight(const Plan& plan, const float* weight, float* matrix) {
  for_each_panel_row(plan, [=, width = plan.panel_width](std::int64_t row, std::int64_t offset,
                                                         const std::int64_t* places) {
    for (std::int64_t n = 0; n < width; ++n) {
      matrix[row + n] = places[n] < 0 ? 0 : weight[offset + places[n]];
    }
  });
}

void unpack_gradient(const Plan& plan, const float* matrix, float* weight) {
  for_each_panel_row(plan, [=, width = plan.panel_width](std::int64_t row, std::int64_t offset,
                                                         const std::int64_t* places) {
    for (std::int64_t n = 0; n < width; ++n) {
      if (places[n] >= 0) weight[offset + places[n]] += matrix[row + n];
    }
  });
}

}  // namespace flowrun::kernels::conv
