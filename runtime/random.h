#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "runtime/value.h"

namespace flowrun {

class BatchShare;

/// A counter-based (Philox) generator. A draw depends only on the keys that led to the generator
/// and on how many draws it made before, so it is the same on any thread and after any resume.
class Random {
 public:
  explicit Random(std::uint64_t seed) : key_(seed) {}

  /// An independent generator, whatever this one has drawn so far.
  [[nodiscard]] Random at(std::string_view name) const;
  [[nodiscard]] Random at(std::int64_t position) const;

  /// The same generator, whose tensors' rows belong to this rank's items: they are drawn as those
  /// rows of the whole batch would be. The share must outlive it.
  [[nodiscard]] Random for_items(const BatchShare& share) const;

  std::uint64_t bits();
  /// In [0, 1).
  double uniform();
  double uniform(double low, double high) { return low + ((high - low) * uniform()); }
  double normal();
  /// In [0, bound).
  std::int64_t below(std::int64_t bound);

  /// float32, with the same numbers on any device. Each row of the first axis has its own stream,
  /// so a row does not depend on how many rows are drawn.
  Tensor uniform(at::IntArrayRef shape, double low, double high, at::Device device = at::kCPU);
  Tensor normal(at::IntArrayRef shape, at::Device device = at::kCPU);

  /// Where a shuffle of 0..size-1 puts `index`. Takes no draw and no memory, so one generator is
  /// one order.
  [[nodiscard]] std::int64_t shuffled(std::int64_t index, std::int64_t size) const;

 private:
  [[nodiscard]] Random rekeyed(std::uint64_t key) const;

  std::uint64_t key_;
  std::uint64_t draws_ = 0;
  const BatchShare* share_ = nullptr;
};

}  // namespace flowrun
