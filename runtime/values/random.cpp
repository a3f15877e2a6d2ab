#include "runtime/random.h"

#include <ATen/ATen.h>
#include <ATen/core/PhiloxRNGEngine.h>
#include <xxhash.h>

#include <bit>
#include <cmath>
#include <numbers>
#include <stdexcept>

#include "runtime/batch_share.h"

namespace flowrun {
namespace {

std::uint64_t next_64(at::Philox4_32& engine) {
  const std::uint64_t high = engine();
  return high << 32U | engine();
}

float unit_float(at::Philox4_32& engine) { return static_cast<float>(engine() >> 8U) * 0x1p-24F; }

/// Calls `fill(engine, row, row_size)` for each row of a new tensor.
template <class Fill>
Tensor fill_rows(std::uint64_t key, const BatchShare* share, at::IntArrayRef shape, Fill fill) {
  Tensor result = at::empty(shape, at::kFloat);
  if (result.numel() == 0) return result;
  const std::int64_t rows = shape.empty() ? 1 : shape[0];
  const std::int64_t row_size = result.numel() / rows;
  const bool by_item = share != nullptr && !shape.empty();
  auto* const data = result.data_ptr<float>();
  for (std::int64_t row = 0; row < rows; ++row) {
    at::Philox4_32 engine(key, by_item ? share->global_row(row) : row);
    fill(engine, data + (row * row_size), row_size);
  }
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

Tensor Random::uniform(at::IntArrayRef shape, double low, double high) {
  return fill_rows(bits(), share_, shape,
                   [&](at::Philox4_32& engine, float* row, std::int64_t size) {
                     for (std::int64_t i = 0; i < size; ++i) {
                       row[i] = static_cast<float>(low + ((high - low) * unit_float(engine)));
                     }
                   });
}

Tensor Random::normal(at::IntArrayRef shape) {
  return fill_rows(bits(), share_, shape,
                   [](at::Philox4_32& engine, float* row, std::int64_t size) {
                     for (std::int64_t i = 0; i < size; i += 2) {
                       const float radius = std::sqrt(-2 * std::log(1 - unit_float(engine)));
                       const float angle = 2 * std::numbers::pi_v<float> * unit_float(engine);
                       row[i] = radius * std::cos(angle);
                       if (i + 1 < size) row[i + 1] = radius * std::sin(angle);
                     }
                   });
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
