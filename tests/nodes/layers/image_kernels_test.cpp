#include "nodes/layers/fir.h"
#include "nodes/layers/instance_norm.h"
#include "tests/nodes/kernels/derivatives.h"
#include "tests/nodes/kernels/each_instruction_set.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

using ImageKernels = EachInstructionSet;

Tensor some_images(Random& random) {
  return random.normal(
      {1 + random.below(3), 1 + random.below(40), 4 + random.below(20), 4 + random.below(20)});
}

Tensor plainly_blurred(const Tensor& images, std::int64_t before, std::int64_t after) {
  const Tensor taps = at::tensor({1.F, 3.F, 3.F, 1.F}) / 8;
  const Tensor padded = at::constant_pad_nd(images, {before, after, before, after});
  return padded.unfold(2, 4, 1).matmul(taps).unfold(3, 4, 1).matmul(taps);
}

TEST_P(ImageKernels, BlursMatchTheirFormulas) {
  Random random(1);
  for (int round = 0; round < 16; ++round) {
    const Tensor x = some_images(random).requires_grad_();
    const auto expect_same = [&](const Tensor& ours, const Tensor& plain) {
      EXPECT_MATCHES(with_derivatives(ours.square(), {x}, round % 2 == 0),
                     with_derivatives(plain.square(), {x}, round % 2 == 0), 1e-5)
          << "round " << round;
    };
    expect_same(binomial_blur(x, round / 4, round % 4, 2),
                2 * plainly_blurred(x, round / 4, round % 4));
    expect_same(binomial_halved(x), plainly_blurred(x, 1, 1).slice(2, 0, {}, 2).slice(3, 0, {}, 2));
    const Tensor spread = at::kron(x, at::tensor({1.F, 0.F, 0.F, 0.F}).view({2, 2}));
    expect_same(binomial_doubled(x, 4), 4 * plainly_blurred(spread, 2, 1));
  }
}

TEST_P(ImageKernels, TheInstanceNormMatchesFloat64FarFromZero) {
  Random random(2);
  for (int round = 0; round < 12; ++round) {
    const Tensor x = (some_images(random) + 20).requires_grad_();
    const Tensor bias = random.normal({x.size(1)}).requires_grad_();
    const Tensor normed =
        at::instance_norm(x.to(at::kDouble), {}, {}, {}, {}, true, 0, 1e-5, false);
    const Tensor plain =
        at::leaky_relu((0.7 * normed) + bias.view({-1, 1, 1}), 0.25).clamp(-1.5, 1.5);
    // Weighted down near the kinks, where rounding chooses the slope.
    const auto smooth = [](const Tensor& y) {
      return (y * (2.25 - y.square())).square().to(at::kFloat);
    };
    const bool twice = round % 3 == 0;
    EXPECT_MATCHES(
        with_derivatives(smooth(instance_norm(x, 0.7, bias, 0.25, 1.5)).square(), {x, bias}, twice),
        with_derivatives(smooth(plain).square(), {x, bias}, twice), 1e-4)
        << "round " << round;
  }
}

RUN_ON_EACH_INSTRUCTION_SET(ImageKernels);

}  // namespace
}  // namespace flowrun::test
