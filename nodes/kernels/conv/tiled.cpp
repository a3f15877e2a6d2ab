#include "nodes/kernels/conv/tiled.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "nodes/kernels/conv/tiles.h"
#include "runtime/parallel.h"
#include "runtime/weight_cache.h"

namespace flowrun::kernels::conv {
namespace {

using at::Tensor;

/// [points, taps]
Tensor kernel_to_points(const Tiling& tiling, double scale) {
  const auto matrix = [](const TiledAxis& axis) {
    return at::tensor(axis.kernel_to_points, at::kFloat).view({axis.points, -1});
  };
  return at::kron(scale * matrix(tiling.rows), matrix(tiling.columns));
}

/// The points of a block of tiles, on both sides.
class TileBlock {
 public:
  explicit TileBlock(const Tiling& tiling) : tiles_(tiling.items * tiling.item_tiles()) {
    constexpr std::int64_t budget = 2048 * 1024;  // The last-level cache holds it.
    constexpr std::int64_t fewest = 256;          // Or BLAS spends its time on the weights.
    const std::int64_t channels = std::max(tiling.source_channels, tiling.target_channels);
    const std::int64_t most = std::max(fewest, budget / (2 * tiling.points() * channels));
    blocks_ = (tiles_ + most - 1) / most;
    const auto points_of = [&](std::int64_t width) {
      const std::int64_t room = (tiles_ + blocks_ - 1) / blocks_;
      return at::empty_strided({tiling.points(), room, width},
                               {skewed(room * skewed(width)), skewed(width), 1}, at::kFloat);
    };
    sources_ = points_of(tiling.source_channels);
    targets_ = points_of(tiling.target_channels);
    const auto extent = [](const TiledAxis& axis) {
      return std::max({axis.inputs, axis.outputs, axis.points});
    };
    scratch_ = at::empty({worker_count(), 2,
                          extent(tiling.rows) * ((extent(tiling.columns) * channels) + cache_line)},
                         at::kFloat);
  }

  /// Goes to the next block, if there is one.
  bool advance() {
    first_ += count_;
    count_ = (tiles_ * ++done_ / blocks_) - first_;
    return done_ <= blocks_;
  }
  [[nodiscard]] bool is_first() const { return first_ == 0; }

  /// [points, tiles, channels]
  [[nodiscard]] Tensor sources() const { return sources_.narrow(1, 0, count_); }
  [[nodiscard]] Tensor targets() const { return targets_.narrow(1, 0, count_); }

  /// Calls `visit(range, share)` for a fixed share of one side's tiles for each worker.
  template <class Visit>
  void in_shares(const Tensor& side, const Visit& visit) const {
    const std::int64_t shares = scratch_.size(0);
    parallel_tasks(shares, [&](std::int64_t share, int /*worker*/) {
      const std::int64_t begin = count_ * share / shares;
      visit(TileRange{first_ + begin, (count_ * (share + 1) / shares) - begin,
                      side.data_ptr<float>() + (begin * side.stride(1)), side.stride(1),
                      side.stride(0), scratch_.data_ptr<float>() + (share * scratch_.stride(0)),
                      scratch_.stride(1)},
            share);
    });
  }

 private:
  std::int64_t tiles_;
  std::int64_t blocks_;
  std::int64_t done_ = 0;
  std::int64_t first_ = 0;
  std::int64_t count_ = 0;
  Tensor sources_;
  Tensor targets_;
  Tensor scratch_;
};

/// `bmm` would copy results that are not contiguous.
void multiply_each(const Tensor& left, const Tensor& right, const Tensor& results, bool add) {
  const auto multiply = [&](std::int64_t point, int /*worker*/) {
    const at::AutoDispatchBelowADInplaceOrView untracked;
    results[point].addmm_(left[point], right[point], /*beta=*/add ? 1 : 0);
  };
  // A thread for each product packs each operand once. With few products, BLAS shares them out.
  if (results.size(0) >= 4 * worker_count()) {
    parallel_tasks(results.size(0), multiply);
    return;
  }
  for (std::int64_t point = 0; point < results.size(0); ++point) multiply(point, 0);
}

void read_sources(const Tiling& tiling, const TileBlock& block, const Reader& source) {
  block.in_shares(block.sources(), [&](const TileRange& range, std::int64_t /*share*/) {
    FLOWRUN_KERNEL(tiling.set, source_tiles_to_points)(tiling, range, source);
  });
}

}  // namespace

void convolve_tiled(const Mapping& mapping, InstructionSet set, const Reader& source,
                    const Operands& operands, Writer target) {
  const Tiling tiling(mapping, set);
  const Tensor& weight = operands.weight;
  const Tensor matrices =
      derived_from(weight,
                   fmt::format("tiled {} {} {}", mapping.weight_scale, tiling.rows.kernel_to_points,
                               tiling.columns.kernel_to_points),
                   [&] {
                     return kernel_to_points(tiling, mapping.weight_scale)
                         .mm(weight.reshape({weight.size(0) * weight.size(1), -1}).t())
                         .view({-1, weight.size(0), weight.size(1)});
                   });
  const Tensor biases =
      (operands.bias.defined() ? operands.bias : at::zeros({mapping.target_channels}, at::kFloat))
          .repeat({tiling.columns.outputs});
  target.bias = biases.data_ptr<float>();
  for (TileBlock block(tiling); block.advance();) {
    read_sources(tiling, block, source);
    multiply_each(block.sources(), mapping.scatter ? matrices : matrices.mT(), block.targets(),
                  /*add=*/false);
    block.in_shares(block.targets(), [&](const TileRange& range, std::int64_t /*share*/) {
      FLOWRUN_KERNEL(set, points_to_target_tiles)(tiling, range, target);
    });
  }
}

ParameterGradients tiled_gradients(const Mapping& mapping, InstructionSet set, const Reader& source,
                                   const Tensor& weight, const Reader& target_gradient) {
  const Tiling tiling(mapping, set);
  const Tensor matrices = at::empty({tiling.points(), weight.size(0), weight.size(1)}, at::kFloat);
  const Tensor biases = at::zeros({worker_count(), mapping.target_channels}, at::kFloat);
  for (TileBlock block(tiling); block.advance();) {
    read_sources(tiling, block, source);
    block.in_shares(block.targets(), [&](const TileRange& range, std::int64_t share) {
      FLOWRUN_KERNEL(set, gradient_tiles_to_points)(
          tiling, range, target_gradient, biases.data_ptr<float>() + (share * biases.size(1)));
    });
    multiply_each(block.sources().mT(), block.targets(), mapping.scatter ? matrices : matrices.mT(),
                  !block.is_first());
  }
  return {.weight = matrices.flatten(1)
                        .t()
                        .mm(kernel_to_points(tiling, mapping.weight_scale))
                        .view(weight.sizes()),
          .bias = biases.sum(0)};
}

}  // namespace flowrun::kernels::conv
