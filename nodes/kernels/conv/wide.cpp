#include "nodes/kernels/conv/wide.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "nodes/kernels/conv/pooled.h"
#include "runtime/parallel.h"
#include "runtime/weight_cache.h"

namespace flowrun::kernels::conv {
namespace {

using at::Tensor;

/// One product of channels by channels: at a point, from one pixel of the source's tile to one of
/// the target's.
struct Term {
  std::int64_t point;
  std::int64_t target_pixel;
  std::int64_t source_pixel;
};

/// Leaves out those whose matrix would be zero.
struct Terms {
  explicit Terms(const Plan& plan) {
    const Scheme& scheme = *plan.scheme;
    const std::int64_t source_pixels = plan.source_tile / plan.mapping.source_channels;
    for (std::int64_t point = 0; point < scheme.points; ++point) {
      for (std::int64_t to = 0; to < plan.tile_pixels; ++to) {
        for (std::int64_t from = 0; from < source_pixels; ++from) {
          std::vector<float> row(plan.mapping.kernel_width);
          for (std::int64_t tile = 0; tile < scheme.taps; ++tile) {
            const std::int64_t tap =
                plan.taps[(((tile * source_pixels) + from) * plan.tile_pixels) + to];
            if (tap >= 0) row[tap] = scheme.kernel_to_points[(point * scheme.taps) + tile];
          }
          if (std::ranges::count(row, 0.0F) == std::ssize(row)) continue;
          list.push_back({point, to, from});
          shares.insert(shares.end(), row.begin(), row.end());
        }
      }
    }
  }

  /// [terms, taps]
  [[nodiscard]] Tensor of_taps() const {
    return at::tensor(shares, at::kFloat).view({std::ssize(list), -1});
  }

  std::vector<Term> list;
  std::vector<float> shares;
};

/// The points of one block's sources and targets.
class Points {
 public:
  explicit Points(const Plan& plan)
      : plan_(plan),
        sources_(at::empty({plan.scheme->points * plan.source_point}, at::kFloat)),
        targets_(at::empty({plan.scheme->points * plan.target_point}, at::kFloat)),
        staged_(at::empty({worker_count(), plan.scratch}, at::kFloat)) {}

  void go_to(std::int64_t block) {
    first_ = plan_.groups * block / plan_.blocks;
    count_ = (plan_.groups * (block + 1) / plan_.blocks) - first_;
  }

  /// Calls `visit(range, share)` for a fixed share of the groups for each worker.
  template <class Visit>
  void in_shares(const Visit& visit) const {
    const std::int64_t shares = staged_.size(0);
    parallel_tasks(shares, [&](std::int64_t share, int /*worker*/) {
      const std::int64_t begin = count_ * share / shares;
      visit(GroupRange{first_ + begin, (count_ * (share + 1) / shares) - begin,
                       sources_.data_ptr<float>() + (begin * plan_.source_pitch),
                       targets_.data_ptr<float>() + (begin * plan_.target_pitch),
                       staged_.data_ptr<float>() + (share * plan_.scratch)},
            share);
    });
  }

  /// [groups, channels]
  [[nodiscard]] Tensor sources(const Term& term) const {
    const std::int64_t channels = plan_.mapping.source_channels;
    return sources_.as_strided({count_, channels}, {plan_.source_pitch, 1},
                               (term.point * plan_.source_point) + (term.source_pixel * channels));
  }
  [[nodiscard]] Tensor targets(const Term& term) const {
    const std::int64_t channels = plan_.mapping.target_channels;
    return targets_.as_strided({count_, channels}, {plan_.target_pitch, 1},
                               (term.point * plan_.target_point) + (term.target_pixel * channels));
  }

 private:
  const Plan& plan_;
  Tensor sources_;
  Tensor targets_;
  Tensor staged_;
  std::int64_t first_ = 0;
  std::int64_t count_ = 0;
};

/// A term's matrix lies as the weight does. This views it as [source, target].
Tensor source_by_target(const Plan& plan, const Tensor& matrix) {
  return plan.mapping.scatter ? matrix : matrix.t();
}

}  // namespace

void convolve_wide(const Plan& plan, const Reader& source, const Tensor& weight,
                   const Writer& target) {
  const Terms terms(plan);
  const Tensor matrices = derived_from(weight, fmt::format("wide {}", terms.shares), [&] {
    return terms.of_taps()
        .mm(weight.reshape({-1, weight.size(-1)}).t())
        .view({-1, weight.size(0), weight.size(1)});
  });
  Points points(plan);
  for (std::int64_t block = 0; block < plan.blocks; ++block) {
    points.go_to(block);
    points.in_shares([&](const GroupRange& range, std::int64_t /*share*/) {
      FLOWRUN_KERNEL(plan.set, sources_to_points)(plan, range, source);
    });
    std::size_t next = 0;
    for (std::int64_t point = 0; point < plan.scheme->points; ++point) {
      for (std::int64_t pixel = 0; pixel < plan.tile_pixels; ++pixel) {
        const Tensor sum = points.targets({point, pixel, 0});
        const std::size_t first = next;
        for (; next < terms.list.size() && terms.list[next].point == point &&
               terms.list[next].target_pixel == pixel;
             ++next) {
          sum.addmm_(points.sources(terms.list[next]),
                     source_by_target(plan, matrices[static_cast<std::int64_t>(next)]),
                     /*beta=*/next > first ? 1 : 0);
        }
        if (next == first) sum.zero_();
      }
    }
    points.in_shares([&](const GroupRange& range, std::int64_t /*share*/) {
      FLOWRUN_KERNEL(plan.set, points_to_targets)(plan, range, target);
    });
  }
}

ParameterGradients wide_gradients(const Plan& plan, const Reader& source, const Tensor& weight,
                                  const Reader& target_gradient) {
  const Terms terms(plan);
  const Tensor matrices =
      at::empty({std::ssize(terms.list), weight.size(0), weight.size(1)}, at::kFloat);
  const Tensor biases = at::zeros({worker_count(), plan.target_tile}, at::kFloat);
  Points points(plan);
  for (std::int64_t block = 0; block < plan.blocks; ++block) {
    points.go_to(block);
    points.in_shares([&](const GroupRange& range, std::int64_t share) {
      FLOWRUN_KERNEL(plan.set, sources_to_points)(plan, range, source);
      FLOWRUN_KERNEL(plan.set, gradient_to_points)(
          plan, range, target_gradient,
          {.matrix = nullptr,
           .bias = biases.data_ptr<float>() + (share * plan.target_tile),
           .started = true});
    });
    std::int64_t index = 0;
    for (const Term& term : terms.list) {
      source_by_target(plan, matrices[index++])
          .addmm_(points.sources(term).t(), points.targets(term), /*beta=*/block > 0 ? 1 : 0);
    }
  }
  return {.weight = matrices.flatten(1).t().mm(terms.of_taps()).view(weight.sizes()),
          .bias = biases.view({-1, plan.mapping.target_channels}).sum(0)};
}

}  // namespace flowrun::kernels::conv
