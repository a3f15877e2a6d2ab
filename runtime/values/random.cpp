#include "runtime/random.h"

#include <ATen/ATen.h>
#include <ATen/core/PhiloxRNGEngine.h>
#include <xxhash.h>

#include <bit>
#include <cmath>
#include <numbers>
#include <stdexcept>

#include "runtime/batch_share.h"
#include "runtime/values/draw_op.h"

namespace flowrun {
namespace {

std::uint64_t next_64(at::Philox4_32& engine) {
  const std::uint64_t high = engine();
  return high << 32U | engine();
}

Tensor drawn_tensor(std::uint64_t key, const BatchShare* share, at::IntArrayRef shape,
                    const draws::Distribution& from, at::Device device) {
  Tensor result = at::empty(shape, at::TensorOptions(device).dtype(at::kFloat));
  if (result.numel() == 0) return result;
  const std::int64_t rows = shape.empty() ? 1 : shape[0];
  const bool by_item = share != nullptr && share->split() && !shape.empty();
  draw_into(result.view({rows, -1}), by_item ? share->row_indices(rows, device) : Tensor(), key,
            from);
  return result;
}

}  // namespace

Random Random::at(std::string_view name) const {
  return rekeyed(XXH3_64bits_withSeed(name.data(), name.size(), key_));
}

Random Random::at(std::int64_t position) const {
  // Stream 0 holds this generator's own draws.
  at::Philox4_32 engine(key_, 1, position);
  return rekeyed(next_64(engine));
}

Random Random::rekeyed(std::uint64_t key) const {
  Random other(key);
  other.share_ = share_;
  return other;
}

Random Random::for_items(const BatchShare& share) const {
  Random other = *this;
  other.share_ = &share;
  return other;
}

std::uint64_t Random::bits() {
  at::Philox4_32 engine(key_, 0, draws_++);
  return next_64(engine);
}

double Random::uniform() { return static_cast<double>(bits() >> 11U) * 0x1p-53; }

double Random::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

std::int64_t Random::below(std::int64_t bound) {
  if (bound < 1) throw std::invalid_argument("cannot draw from an empty range");
  return static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(bound));
}

Tensor Random::uniform(at::IntArrayRef shape, double low, double high, at::Device device) {
  return drawn_tensor(bits(), share_, shape, {.low = low, .high = high}, device);
}

Tensor Random::normal(at::IntArrayRef shape, at::Device device) {
  return drawn_tensor(bits(), share_, shape, {.normal = true}, device);
}

std::int64_t Random::shuffled(std::int64_t index, std::int64_t size) const {
  // A Feistel network permutes the next even power of two; results past `size` go round again.
  constexpr std::uint64_t rounds = 8;
  const auto limit = static_cast<std::uint64_t>(size);
  const auto half = std::max(2U, (static_cast<unsigned>(std::bit_width(limit - 1)) + 1) / 2);
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  auto place = static_cast<std::uint64_t>(index);
  do {
    std::uint64_t left = place >> half;
    std::uint64_t right = place & mask;
    for (std::uint64_t round = 0; round < rounds; ++round) {
      at::Philox4_32 engine(key_, 2 + round, right);
      left = std::exchange(right, left ^ (next_64(engine) & mask));
    }
    place = left << half | right;
  } while (place >= limit);
  return static_cast<std::int64_t>(place);
}

}  // namespace flowrun
