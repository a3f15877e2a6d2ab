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
#include "runtime/weight_cache.h"

namespace flowrun {
namespace {

/// A few rows at a time, so that their distances stay in the cache.
Tensor nearest_center_in_kernels(const Tensor& rows, const Tensor& centers) {
  constexpr std::int64_t few = 24;
  const kernels::InstructionSet set = kernels::instruction_set();
  const std::int64_t size = centers.size(0);
  const auto packed = kernels::matrix::PackedMatrix::of_weight(set, centers);
  const kernels::matrix::View all_rows = kernels::matrix::view_of(rows);
  const Tensor squares = derived_from(centers, "squares", [&] { return centers.square().sum(1); });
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

}  // namespace

Tensor nearest_center(const Tensor& rows, const Tensor& centers) {
  if (kernels::eligible({rows, centers}) && rows.dim() == 2 && rows.size(1) == centers.size(1) &&
      kernels::matrix::PackedMatrix::takes_columns(centers.size(0))) {
    return nearest_center_in_kernels(rows, centers);
  }
  const FullPrecision full_precision;
  // The squared distance, less the row's own square, which is the same for every centre. As a batch
  // of one, since CUDA's `addmm` with a bias would use TF32 in spite of the guard.
  const Tensor distances = at::baddbmm(centers.square().sum(1), rows.unsqueeze(0),
                                       centers.t().unsqueeze(0), /*beta=*/1, /*alpha=*/-2)
                               .squeeze(0);
  return std::get<1>(distances.min(1));
}

OnnxValue nearest_center(const OnnxValue& rows, const Tensor& centers) {
  return rows.op("MatMul", {centers.t() * -2})
      .op("Add", {centers.square().sum(1)})
      .op("ArgMin", {}, {{"axis", -1}, {"keepdims", 0}});
}

namespace {

struct Clusters {
  Tensor counts;
  Tensor sums;
};

/// From rows [codebooks, count, width] and their codes to [codebooks, size] and [codebooks, size,
/// width].
Clusters gather_clusters(const Tensor& rows, const Tensor& codes, std::int64_t size,
                         const ValidRows& valid) {
  const std::int64_t entries = rows.size(0) * size;
  const Tensor places =
      (codes + at::arange(0, entries, size, codes.options()).unsqueeze(1)).flatten();
  const bool padded = valid.weights.defined();
  const Tensor weights = padded ? valid.weights : rows.new_ones({1});
  Tensor both = rows.new_zeros({entries * (1 + rows.size(2))});
  both.slice(0, 0, entries).index_add_(0, places, weights.expand(codes.sizes()).flatten());
  both.slice(0, entries)
      .view({entries, -1})
      .index_add_(0, places, (padded ? rows * weights.unsqueeze(1) : rows).flatten(0, 1));
  both = valid.share->sum(both);
  return {.counts = both.slice(0, 0, entries).view({-1, size}),
          .sums = both.slice(0, entries).view({rows.size(0), size, -1})};
}

/// The usage [..., size], kept away from zero so that it can divide; [..., size, 1].
Tensor smoothed(const Tensor& usage) {
  constexpr double epsilon = 1e-5;
  const Tensor total = usage.sum(-1, /*keepdim=*/true);
  return ((usage + epsilon) / (total + static_cast<double>(usage.size(-1)) * epsilon) * total)
      .unsqueeze(-1);
}

/// The buffers of several codebooks, along a new first axis.
struct Stacked {
  Tensor usage;
  Tensor sums;
  Tensor entries = {};
};

void revive(Stacked& all, const Tensor& rows, const std::vector<Codebook::Revival>& revivals,
            double below, const ValidRows& valid) {
  std::vector<std::int64_t> numbers;
  for (const auto& [stride, offset] : revivals) numbers.insert(numbers.end(), {stride, offset});
  const std::vector<Tensor> drawn =
      to_device(at::tensor(numbers).view({-1, 2}), rows.device()).chunk(2, 1);
  const Tensor mean_usage = all.usage.mean(1, /*keepdim=*/true);
  const Tensor dead = all.usage < below * mean_usage;
  // Of two entries on one row the second would never be picked, so it waits for the next batch.
  const Tensor place = dead.cumsum(1) - 1;
  const std::int64_t count = valid.count(rows[0]);
  const Tensor revived = dead & (place < count) & (drawn[0] > 0);
  const Tensor chosen =
      valid.share->select_rows(rows, valid.rows_at((place * drawn[0] + drawn[1]).remainder(count)));
  // The mean usage gives the entry time to prove itself before it counts as dead again.
  at::where_out(all.usage, revived, mean_usage, all.usage);
  at::where_out(all.entries, revived.unsqueeze(2), chosen, all.entries);
  at::where_out(all.sums, revived.unsqueeze(2), chosen.mul_(mean_usage.unsqueeze(2)), all.sums);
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
  return places.defined() ? to_device(places, indices.device()).take(indices) : indices;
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
    const Clusters clusters = gather_clusters(
        rows.unsqueeze(0), nearest_center(rows, centers).unsqueeze(0), settings_.size, valid);
    usage_.copy_(clusters.counts[0]);
    const Tensor counts = usage_.unsqueeze(1);
    const Tensor before =
        std::exchange(centers, at::where(counts > 0, clusters.sums[0] / counts, centers));
    if (centers.equal(before)) break;
  }
  entries_.copy_(centers);
  sums_.copy_(settings_.weigh_start ? centers * smoothed(usage_) : centers);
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

Codebook::Revival Codebook::draw_revival(std::int64_t valid_rows, Random& random) const {
  if (settings_.revive_below == 0) return {};
  std::int64_t stride = 1 + random.below(valid_rows);
  while (std::gcd(stride, valid_rows) != 1) ++stride;
  return {stride, random.below(valid_rows)};
}

void Codebook::learn(std::span<Codebook> codebooks, const Tensor& rows, const Tensor& codes,
                     const std::vector<Revival>& revivals, const ValidRows& valid) {
  const at::NoGradGuard no_grad;
  const FullPrecision full_precision;
  const CodebookSettings& settings = codebooks.front().settings_;
  const auto each = [&](Tensor Codebook::* buffer) {
    std::vector<Tensor> tensors;
    for (const Codebook& codebook : codebooks) tensors.push_back(codebook.*buffer);
    return tensors;
  };
  const Clusters clusters = gather_clusters(rows, codes, settings.size, valid);
  Stacked all{
      .usage = at::stack(each(&Codebook::usage_)).lerp_(clusters.counts, 1 - settings.decay),
      .sums = at::stack(each(&Codebook::sums_)).lerp_(clusters.sums, 1 - settings.decay)};
  all.entries = all.sums / smoothed(all.usage);
  if (settings.revive_below > 0) revive(all, rows, revivals, settings.revive_below, valid);
  at::_foreach_copy_(each(&Codebook::usage_), all.usage.unbind());
  at::_foreach_copy_(each(&Codebook::sums_), all.sums.unbind());
  at::_foreach_copy_(each(&Codebook::entries_), all.entries.unbind());
}

}  // namespace flowrun
