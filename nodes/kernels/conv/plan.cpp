#include "nodes/kernels/conv/plan.h"

#include <algorithm>
#include <map>

namespace flowrun::kernels::conv {
namespace {

std::int64_t divide_up(std::int64_t count, std::int64_t size) { return (count + size - 1) / size; }
std::int64_t round_up(std::int64_t count, std::int64_t size) {
  return divide_up(count, size) * size;
}

/// Source pixels that the first tile reads, each with its tap for every pixel of the tile.
using Window = std::map<std::int64_t, std::vector<std::int64_t>>;

Window first_window(const Mapping& mapping, std::int64_t first_pixel, std::int64_t tile_pixels) {
  Window window;
  for (std::int64_t pixel = 0; pixel < tile_pixels; ++pixel) {
    for (std::int64_t tap = 0; tap < mapping.kernel_width; ++tap) {
      const std::int64_t target = first_pixel + pixel;
      const std::int64_t reach = (tap * mapping.dilation) - mapping.left;
      if (mapping.scatter && (target - reach) % mapping.stride != 0) continue;
      const std::int64_t source =
          mapping.scatter ? (target - reach) / mapping.stride : (target * mapping.stride) + reach;
      window.try_emplace(source, tile_pixels, -1).first->second[pixel] = tap;
    }
  }
  return window;
}

Window choose_tiles(Plan& plan) {
  const Mapping& mapping = plan.mapping;
  const std::int64_t phases = mapping.scatter ? mapping.stride : 1;
  const std::int64_t repeats =
      std::max<std::int64_t>(1, lanes_of(plan.set) / (phases * mapping.target_channels));
  const std::int64_t first_pixel =
      mapping.target_begin - ((mapping.target_begin + mapping.left) % phases);
  plan.tile_pixels = phases * repeats;
  plan.target_tile = plan.tile_pixels * mapping.target_channels;
  plan.source_tile = repeats * (mapping.scatter ? 1 : mapping.stride) * mapping.source_channels;
  plan.target_origin = first_pixel * mapping.target_channels;
  plan.row_tiles = divide_up(mapping.target_end - first_pixel, plan.tile_pixels);
  plan.first_source_row = mapping.scatter
                              ? mapping.top - ((mapping.kernel_height - 1) * mapping.row_dilation)
                              : -mapping.top;

  Window window = first_window(mapping, first_pixel, plan.tile_pixels);
  plan.source_origin = window.begin()->first * mapping.source_channels;
  plan.window_tiles =
      divide_up(((window.rbegin()->first + 1) * mapping.source_channels) - plan.source_origin,
                plan.source_tile);
  return window;
}

/// Gives the matrix rows for all pixels of the window's tiles.
void fill_window(const Plan& plan, Window& window) {
  const std::int64_t first = window.begin()->first;
  const std::int64_t pixels = plan.window_tiles * plan.source_tile / plan.mapping.source_channels;
  for (std::int64_t pixel = first; pixel < first + pixels; ++pixel) {
    window.try_emplace(pixel, plan.tile_pixels, -1);
  }
}

void choose_scheme(Plan& plan, Window& window) {
  constexpr std::int64_t narrowest = 64;
  constexpr std::int64_t fewest_groups = 12;  // Or the larger matrix costs more than it saves.
  constexpr std::int64_t wide_matrix = 128 * 1024;
  constexpr std::int64_t many_groups = 48;
  constexpr std::int64_t long_row = 200;  // With one tap, only short rows gain from being pooled.
  const Mapping& mapping = plan.mapping;
  const std::int64_t step = mapping.dilation;
  const std::int64_t taps = step > 1 ? mapping.kernel_width : plan.window_tiles;
  if (!mapping.may_pool || mapping.kernel_height != 1 || taps > Scheme::most_taps ||
      (step > 1 && mapping.stride > 1) || plan.source_tile % lanes_of(plan.set) != 0 ||
      std::min(plan.source_tile, plan.target_tile) < narrowest)
    return;
  if (taps == 1 && plan.row_tiles > long_row) return;
  if (step == 1) fill_window(plan, window);
  plan.tile_step = step;
  for (const std::int64_t outputs : {most_outputs(taps), std::int64_t{1}}) {
    plan.scheme = &scheme_for(taps, outputs);
    const std::int64_t band = plan.scheme->outputs * step;
    plan.row_groups = (plan.row_tiles / band * step) + std::min(step, plan.row_tiles % band);
    plan.groups = mapping.items * mapping.target_height * plan.row_groups;
    if (plan.groups >= fewest_groups &&
        plan.row_groups * plan.scheme->points < plan.row_tiles * taps)
      break;
  }
  plan.planes = plan.scheme->points;
  plan.is_wide = plan.source_tile * plan.target_tile >= wide_matrix && plan.groups >= many_groups;
}

/// For a block's points, once its blocks and slices are cut. The scratch is one group's tiles.
void lay_out_points(Plan& plan) {
  const std::int64_t groups = divide_up(plan.groups, plan.blocks);
  plan.source_pitch = skewed(plan.source_tile);
  plan.target_pitch = skewed(divide_up(plan.panels, plan.slices) * plan.panel_width);
  plan.source_point = skewed(groups * plan.source_pitch);
  plan.target_point = skewed(groups * plan.target_pitch);
  plan.run_tiles = 1;
  plan.scratch = plan.scheme->inputs * std::max(plan.source_pitch, plan.target_pitch);
}

void cut_wide_blocks(Plan& plan) {
  constexpr std::int64_t most_groups = 512;
  plan.blocks = divide_up(plan.groups, most_groups);
  plan.slices = 1;
  lay_out_points(plan);
}

void cut_pooled_blocks(Plan& plan, int workers) {
  constexpr std::int64_t widest = 384;
  constexpr std::int64_t small_matrix = 192 * 1024;
  constexpr std::int64_t budget =
      112 * 1024;  // With a small matrix, it fits the second-level cache.
  constexpr std::int64_t most_ever = 96;
  const Scheme& scheme = *plan.scheme;
  plan.plane_depth = plan.source_tile;
  const bool is_small = scheme.points * plan.source_tile * plan.target_tile <= small_matrix;
  const std::int64_t most_groups =
      is_small ? std::clamp<std::int64_t>(
                     budget / (scheme.points * (plan.source_tile + plan.target_tile)) / 8 * 8, 16,
                     most_ever)
               : most_ever;
  plan.blocks = divide_up(plan.groups, most_groups);
  plan.slices = divide_up(plan.target_tile, widest);
  if (plan.slices > 1 || (plan.blocks < 4 * workers && plan.blocks % workers != 0))
    plan.slices = std::min(plan.panels, round_up(plan.slices, workers));
  lay_out_points(plan);
  plan.scratch += scheme.points * (plan.source_point + plan.target_point);
}

/// Only for kernels of three rows, so that other outputs never depend on later samples, even by
/// rounding, unless the mapping allows it.
void choose_winograd(Plan& plan, Window& window) {
  const Mapping& mapping = plan.mapping;
  const std::int64_t band = winograd_rows * mapping.row_dilation;
  const std::int64_t strips = (mapping.target_height / band * mapping.row_dilation) +
                              std::min(mapping.row_dilation, mapping.target_height % band);
  plan.strips = mapping.target_height;
  plan.planes = mapping.kernel_height;
  if (mapping.kernel_height != 3 || 2 * strips >= mapping.target_height) return;
  plan.strips = strips;
  plan.strip_rows = winograd_rows;
  plan.planes = winograd_rows + 2;

  if (plan.window_tiles < 3 || plan.window_tiles > 5 ||
      plan.source_tile % lanes_of(plan.set) != 0) {
    return;
  }
  if (plan.window_tiles == 4) plan.window_tiles = 5;
  plan.group_tiles = winograd_points + 1 - plan.window_tiles;
  plan.row_tiles = round_up(plan.row_tiles, plan.group_tiles);
  fill_window(plan, window);
}

void lay_out_matrix(Plan& plan, const Window& window) {
  const std::int64_t lanes = lanes_of(plan.set);
  for (const auto& [pixel, taps] : window) {
    plan.taps.insert(plan.taps.end(), taps.begin(), taps.end());
  }
  plan.depth = std::ssize(window) * plan.mapping.source_channels;
  plan.plane_depth = plan.group_tiles > 1 ? winograd_points * plan.source_tile : plan.depth;
  plan.panel_width = plan.target_tile > lanes ? 2 * lanes : lanes;
  plan.panels = divide_up(plan.target_tile, plan.panel_width);
}

void cut_segments(Plan& plan, const Window& window) {
  constexpr std::int64_t longest = 160;  // Its rows of a panel stay in the first-level cache.
  const std::int64_t channels = plan.mapping.source_channels;
  plan.source_pitch = skewed(plan.source_tile);
  std::int64_t packed = 0;
  for (const auto& [pixel, taps] : window) {
    const std::int64_t offset = (pixel * channels) - plan.source_origin;
    const std::int64_t staged =
        (offset / plan.source_tile * plan.source_pitch) + (offset % plan.source_tile);
    const std::int64_t piece = divide_up(channels, divide_up(channels, longest));
    for (std::int64_t channel = 0; channel < channels; channel += piece) {
      const std::int64_t length = std::min(piece, channels - channel);
      Segment* last = plan.segments.empty() ? nullptr : &plan.segments.back();
      if (last && last->staged + last->length == staged + channel &&
          last->length + length <= longest) {
        last->length += length;
      } else {
        plan.segments.push_back({staged + channel, packed + channel, length});
      }
    }
    packed += channels;
  }
}

void cut_slices(Plan& plan, int workers) {
  constexpr std::int64_t widest = 256;
  constexpr std::int64_t large_matrix = 128 * 1024;
  plan.slices = divide_up(plan.target_tile, widest);
  // Workers share out a large matrix, rather than each reading or summing all of it.
  if (plan.planes * plan.plane_depth * plan.target_tile > large_matrix) {
    plan.slices = std::min(plan.panels, round_up(plan.slices, workers));
  }
  plan.target_pitch = skewed(divide_up(plan.panels, plan.slices) * plan.panel_width);
  const bool contiguous = plan.slices == 1 && plan.target_pitch == plan.target_tile;
  plan.run_tiles = contiguous ? divide_up(1024, plan.target_tile) : 1;
}

void cut_blocks(Plan& plan) {
  constexpr std::int64_t budget = 64 * 1024;  // With the matrix, it fits the second-level cache.
  const std::int64_t target_planes = plan.strip_rows > 1 ? plan.planes : 1;
  const std::int64_t tile_cost =
      (plan.planes * plan.source_pitch) + (target_planes * plan.target_pitch);
  const std::int64_t most_tiles = std::clamp<std::int64_t>(budget / tile_cost, 80, 192);
  plan.block_tiles =
      round_up(divide_up(plan.row_tiles, divide_up(plan.row_tiles, most_tiles)), plan.group_tiles);
  plan.strip_blocks = divide_up(plan.row_tiles, plan.block_tiles);
  plan.blocks = plan.mapping.items * plan.strips * plan.strip_blocks;

  const auto room = [](std::int64_t size) { return skewed(round_up(size, cache_line)); };
  plan.source_plane = room((plan.block_tiles + plan.window_tiles - 1) * plan.source_pitch);
  plan.target_plane = room(plan.block_tiles * plan.target_pitch);
  if (plan.group_tiles > 1) {
    plan.source_point = room(plan.block_tiles / plan.group_tiles * plan.source_pitch);
    plan.target_point = room(plan.block_tiles / plan.group_tiles * plan.target_pitch);
  }
  plan.scratch = (plan.planes * plan.source_plane) + (target_planes * plan.target_plane) +
                 (winograd_points * (plan.source_point + plan.target_point));
}

}  // namespace

Plan make_plan(const Mapping& mapping, InstructionSet set, int workers) {
  Plan plan{.mapping = mapping, .set = set};
  Window window = choose_tiles(plan);
  choose_winograd(plan, window);
  choose_scheme(plan, window);
  lay_out_matrix(plan, window);
  if (plan.is_wide) {
    cut_wide_blocks(plan);
    return plan;
  }
  if (plan.scheme != nullptr) {
    cut_pooled_blocks(plan, workers);
    return plan;
  }
  cut_segments(plan, window);
  cut_slices(plan, workers);
  cut_blocks(plan);
  return plan;
}

}  // namespace flowrun::kernels::conv
