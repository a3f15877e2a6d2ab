#include "nodes/layers/padding.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "tests/support/direct_calls.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

Tensor signal_of(const std::vector<float>& samples) { return at::tensor(samples).view({1, 1, -1}); }

Padding reflecting(std::int64_t left, std::int64_t right) {
  return {.left = left, .right = right, .mode = Padding::Mode::reflect};
}

TEST(Padding, AddsZerosOrMirrorsWithoutRepeatingTheEdge) {
  const Tensor signal = signal_of({1, 2, 3});
  EXPECT_MATCHES(pad_ends(signal, {.left = 2, .right = 1}), signal_of({0, 0, 1, 2, 3, 0}), 0);
  EXPECT_MATCHES(pad_ends(signal, reflecting(2, 1)), signal_of({3, 2, 1, 2, 3, 2}), 0);
}

TEST(Padding, MirrorsAShortInputAsIfZerosFollowedIt) {
  EXPECT_MATCHES(pad_ends(signal_of({1, 2}), reflecting(3, 0)), signal_of({0, 0, 2, 1, 2}), 0);
  EXPECT_MATCHES(pad_ends(signal_of({1}), reflecting(1, 2)), signal_of({0, 1, 0, 0}), 0);
}

TEST(Padding, IsTheSameInDeterministicMode) {
  const Tensor signal = Random(1).normal({2, 3, 5});
  for (const Padding& padding : {reflecting(4, 0), reflecting(0, 2), reflecting(3, 7)}) {
    const Tensor usual = pad_ends(signal, padding);
    at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/false);
    EXPECT_MATCHES(pad_ends(signal, padding), usual, 0);
    at::globalContext().setDeterministicAlgorithms(false, /*warn_only=*/false);
  }
}

}  // namespace
}  // namespace flowrun::test
