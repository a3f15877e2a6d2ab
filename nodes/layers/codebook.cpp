#include "nodes/layers/codebook.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "nodes/kernels/eligible.h"
#include "nodes/kernels/floats.h"
#include "nodes/kernels/matrix/nearest.h"
#include "nodes/kernels/matrix/product.h"
#include "nodes/layers/full_precision.h"
#include "runtime/batch_share.h"
#include "runtime/parallel.h"
#include "runtime/transfer.h"

namespace flowrun {
namespace {

/// A few rows at a time, so that their distances stay in the cache.
Tensor nearest_center_in_kernels(const Tensor& rows, const Tensor& centers) {
  constexpr std::int64_t few = 24;
  const kernels::InstructionSet set = kernels::instruction_set();
  const std::int64_t size = centers.size(0);
  const kernels::matrix::PackedMatrix packed(set, centers.t());
  const kernels::matrix::View all_rows = kernels::matrix::view_of(rows);
  const Tensor squares = centers.square().sum(1);
  Tensor codes = at::empty({all_rows.rows}, at::kLong);
  auto* const found = codes.data_ptr<std::int64_t>();
  parallel_for(all_rows.rows, few, [&](std::int64_t begin, std::int64_t end) {
    const Tensor scratch = at::empty({few, size}, at::kFloat);
    auto* const products = scratch.data_ptr<float>();
    for (; begin < end; begin += few) {
      const std::int64_t count = std::min(few, end - begin);
      packed.multiply(all_rows.some_rows(begin, count), products, size, /*add=*/false);
      for (std::int64_t row = 0; row < count; ++row) {
        found[begin + row] = FLOWRUN_KERNEL(set, kernels::matrix::nearest_index)(
            kernels::floats_of(squares), products + (row * size), size);
      }
    }
  });
  return codes;
}

Tensor nearest_center(const Tensor& rows, const Tensor& centers) {
  if (kernels::eligible({rows, centers}) && rows.dim() == 2 && rows.size(1) == centers.size(1) &&
      kernels::matrix::PackedMatrix::takes_columns(centers.size(0))) {
    return nearest_center_in_kernels(rows, centers);
  }
  const FullPrecision full_precision;
  // The squared distance, less the row's own square, which is the same for every centre.
  const Tensor distances =
      at::addmm(centers.square().sum(1), rows, centers.t(), /*beta=*/1, /*alpha=*/-2);
  return std::get<1>(distances.min(1));
}

struct Clusters {
  Tensor counts;
  Tensor sums;
};

Clusters gather_clusters(const Tensor& rows, const Tensor& codes, std::int64_t size,
                         const ValidRows& valid) {
  const bool padded = valid.weights.defined();
  const Tensor weights = padded ? valid.weights : rows.new_ones({rows.size(0)});
  Clusters own{.counts = rows.new_zeros({size}).index_add_(0, codes, weights),
               .sums = rows.new_zeros({size, rows.size(1)})
                           .index_add_(0, codes, padded ? rows * weights.unsqueeze(1) : rows)};
  const BatchShare& share = *valid.share;
  if (!share.split()) return own;
  const Tensor both = share.sum(at::cat({own.counts, own.sums.flatten()}));
  return {.counts = both.slice(0, 0, size), .sums = both.slice(0, size).view_as(own.sums)};
}

/// Sends the places 0..count-1 to distinct random indices below `count`, with no copy to the
/// device.
Tensor scatter_places(const Tensor& places, std::int64_t count, Random& random) {
  std::int64_t stride = 1 + random.below(count);
  while (std::gcd(stride, count) != 1) ++stride;
  return (places * stride + random.below(count)).remainder(count);
}

}  // namespace

ValidRows::ValidRows(const Tensor& latent, const Lengths& frames, const BatchShare& batch)
    : share(&batch) {
  if (!frames) return;
  const Tensor own = at::arange(latent.size(2)) < frames.ends_along(latent, 0).amax(1);
  weights = to_device(own.flatten().to(at::kFloat), latent.device());
  places = batch.all_gather(own, 0).flatten().nonzero().flatten();
}

std::int64_t ValidRows::count(const Tensor& rows) const {
  return places.defined() ? places.numel() : share->global_count(rows.size(0));
}

Tensor ValidRows::rows_at(const Tensor& indices) const {
  return places.defined() ? to_device(places, indices.device()).index_select(0, indices) : indices;
}

Codebook::Codebook(const Scope& scope, const CodebookSettings& settings)
    : settings_(settings),
      started_(scope.buffer("inited", at::zeros({1}))),
      usage_(scope.buffer("cluster_size", at::zeros({settings.size}))),
      entries_(scope.buffer("embed", at::zeros({settings.size, settings.width}))),
      sums_(scope.buffer("embed_avg", at::zeros({settings.size, settings.width}))) {
  scope.describe({fmt::format("codebook of {} x {}", settings.size, settings.width)});
}

Tensor Codebook::nearest(const Tensor& rows) const { return nearest_center(rows, entries_); }

Tensor Codebook::entries(const Tensor& codes) const { return entries_.index_select(0, codes); }

bool Codebook::started() {
  if (version_seen_started_ == started_._version()) return true;
  if (started_.item<float>() == 0) return false;
  version_seen_started_ = started_._version();
  return true;
}

void Codebook::start(const Tensor& rows, const Tensor& first_centers, const ValidRows& valid) {
  const at::NoGradGuard no_grad;
  Tensor centers = valid.share->select_rows(rows, to_device(first_centers, rows.device()));
  for (std::int64_t iteration = 0; iteration < settings_.kmeans_iterations; ++iteration) {
    const Clusters clusters =
        gather_clusters(rows, nearest_center(rows, centers), settings_.size, valid);
    usage_.copy_(clusters.counts);
    const Tensor counts = clusters.counts.unsqueeze(1);
    const Tensor before =
        std::exchange(centers, at::where(counts > 0, clusters.sums / counts, centers));
    if (centers.equal(before)) break;
  }
  entries_.copy_(centers);
  sums_.copy_(settings_.weigh_start ? centers * smoothed_usage() : centers);
  started_.fill_(1);
}

void Codebook::start(const Tensor& rows, Random& random, const ValidRows& valid) {
  const Random order(random.bits());
  const std::int64_t count = valid.count(rows);
  std::vector<std::int64_t> first_centers;
  first_centers.reserve(settings_.size);
  for (std::int64_t entry = 0; entry < settings_.size; ++entry) {
    first_centers.push_back(order.shuffled(entry % count, count));
  }
  start(rows, valid.rows_at(at::tensor(first_centers)), valid);
}

void Codebook::learn(const Tensor& rows, const Tensor& codes, const ValidRows& valid) {
  const at::NoGradGuard no_grad;
  const Clusters clusters = gather_clusters(rows, codes, settings_.size, valid);
  usage_.lerp_(clusters.counts, 1 - settings_.decay);
  sums_.lerp_(clusters.sums, 1 - settings_.decay);
  at::div_out(entries_, sums_, smoothed_usage());
}

void Codebook::revive(const Tensor& rows, Random& random, const ValidRows& valid) {
  if (settings_.revive_below == 0) return;
  const at::NoGradGuard no_grad;
  const Tensor mean_usage = usage_.mean();
  const Tensor dead = usage_ < settings_.revive_below * mean_usage;
  // Of two entries on one row the second would never be picked, so it waits for the next batch.
  const Tensor place = dead.cumsum(0) - 1;
  const BatchShare& share = *valid.share;
  const std::int64_t count = valid.count(rows);
  const Tensor revived = dead & (place < count);
  const Tensor drawn = share.select_rows(rows, valid.rows_at(scatter_places(place, count, random)));
  // The mean usage gives the entry time to prove itself before it counts as dead again.
  at::where_out(usage_, revived, mean_usage, usage_);
  at::where_out(entries_, revived.unsqueeze(1), drawn, entries_);
  at::where_out(sums_, revived.unsqueeze(1), drawn * mean_usage, sums_);
}

Tensor Codebook::smoothed_usage() const {
  constexpr double epsilon = 1e-5;
  const Tensor total = usage_.sum();
  return ((usage_ + epsilon) / (total + static_cast<double>(settings_.size) * epsilon) * total)
      .unsqueeze(1);
}

}  // namespace flowrun
