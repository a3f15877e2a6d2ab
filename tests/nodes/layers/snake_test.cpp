#include "nodes/layers/snake.h"

#include "tests/nodes/kernels/derivatives.h"
#include "tests/nodes/kernels/each_instruction_set.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

using SnakeKernel = EachInstructionSet;

TEST_P(SnakeKernel, MatchesItsFormulaInBothLayoutsAndTwoDerivatives) {
  Random random(1);
  for (int round = 0; round < 24; ++round) {
    const std::int64_t channels = 1 + random.below(70);
    const Tensor signal = 3 * random.normal({1 + random.below(3), 1 + random.below(200), channels});
    const Tensor input = (round % 2 == 0 ? signal.mT() : signal.mT().contiguous()).requires_grad_();
    const Tensor alpha = random.uniform({1, channels, 1}, 0.1, 4).requires_grad_();
    const Tensor wide = input.to(at::kDouble);
    const Tensor formula = wide + (alpha * wide).sin().square() / (alpha.to(at::kDouble) + 1e-9);
    const bool twice = round % 3 == 0;
    EXPECT_MATCHES(with_derivatives(snake(input, alpha), {input, alpha}, twice),
                   with_derivatives(formula.to(at::kFloat), {input, alpha}, twice), 2e-5)
        << "round " << round;
  }
}

RUN_ON_EACH_INSTRUCTION_SET(SnakeKernel);

}  // namespace
}  // namespace flowrun::test
