#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define FLOWRUN_ANYWHERE __host__ __device__ __forceinline__
#else
#define FLOWRUN_ANYWHERE [[gnu::always_inline]] inline
#endif

// The numbers of a random tensor, for the host and for CUDA. They come from operations that IEEE
// 754 fixes, without branches, so a compiler that fuses no multiplication with an addition gives
// the same bits anywhere, and can draw many at once.
namespace flowrun::draws {

/// The four words of a block of Philox 4x32-10 (Salmon et al., 2011), as
/// `at::Philox4_32(key, stream, block)` yields them. They become four consecutive elements of a
/// row.
FLOWRUN_ANYWHERE void philox(std::uint64_t key, std::uint64_t stream, std::uint64_t block,
                             std::uint32_t* words) {
  const auto low = [](std::uint64_t word) { return static_cast<std::uint32_t>(word); };
  std::uint32_t a = low(block);
  std::uint32_t b = low(block >> 32U);
  std::uint32_t c = low(stream);
  std::uint32_t d = low(stream >> 32U);
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * a;
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * c;
    a = low(second >> 32U) ^ b ^ (low(key) + (round * 0x9E3779B9U));
    b = low(second);
    c = low(first >> 32U) ^ d ^ (low(key >> 32U) + (round * 0xBB67AE85U));
    d = low(first);
  }
  words[0] = a;
  words[1] = b;
  words[2] = c;
  words[3] = d;
}

/// In [0, 1).
FLOWRUN_ANYWHERE float unit(std::uint32_t bits) {
  return static_cast<float>(static_cast<std::int32_t>(bits >> 8U)) * 0x1p-24F;
}

/// Of a number in (0, 1], by the series of atanh on a mantissa between sqrt(1/2) and sqrt(2).
FLOWRUN_ANYWHERE float logarithm(float number) {
  std::int32_t bits = 0;
  std::memcpy(&bits, &number, sizeof bits);
  const std::int32_t exponent = (bits - 0x3F3504F3) >> 23;
  bits -= exponent * (1 << 23);
  float mantissa = 0;
  std::memcpy(&mantissa, &bits, sizeof bits);
  const float s = (mantissa - 1) / (mantissa + 1);
  const float q = s * s;
  const float rest = q * ((2.F / 3) + (q * ((2.F / 5) + (q * ((2.F / 7) + (q * (2.F / 9)))))));
  return (static_cast<float>(exponent) * 0.69314718F) + ((2 * s) + (s * rest));
}

/// Two normal numbers from two words, by the method of Box and Muller.
FLOWRUN_ANYWHERE void normal_pair(const std::uint32_t* words, float* pair) {
  const float radius = std::sqrt(-2 * logarithm(1 - unit(words[0])));
  // The angle is whole quarter turns, and a rest of at most an eighth that Taylor's series takes.
  const auto angle = static_cast<std::int32_t>(words[1] >> 8U);
  const std::int32_t quarters = (angle + (1 << 21)) >> 22;
  const float x = static_cast<float>(angle - (quarters << 22)) * (6.2831853F * 0x1p-24F);
  const float q = x * x;
  const float sine =
      x +
      (x * q * ((-1.F / 6) + (q * ((1.F / 120) + (q * ((-1.F / 5040) + (q * (1.F / 362880))))))));
  const float cosine =
      1 + (q * (-0.5F + (q * ((1.F / 24) + (q * ((-1.F / 720) + (q * (1.F / 40320))))))));
  const auto odd = static_cast<float>(quarters & 1);
  const float along = static_cast<float>(1 - (quarters & 2)) * radius;
  pair[0] = along * (((1 - odd) * cosine) - (odd * sine));
  pair[1] = along * (((1 - odd) * sine) + (odd * cosine));
}

struct Distribution {
  bool normal = false;
  double low = 0;  ///< Of a uniform one.
  double high = 1;
};

FLOWRUN_ANYWHERE float uniform(const Distribution& from, std::uint32_t word) {
  return static_cast<float>(from.low + ((from.high - from.low) * unit(word)));
}

}  // namespace flowrun::draws
