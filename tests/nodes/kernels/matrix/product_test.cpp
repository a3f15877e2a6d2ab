#include "nodes/kernels/matrix/product.h"

#include <ATen/ATen.h>

#include "runtime/random.h"
#include "tests/nodes/kernels/each_instruction_set.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

class MatrixKernels : public EachInstructionSet {};

TEST_P(MatrixKernels, MatchFloat64AndIgnoreTheThreadCount) {
  if (GetParam() == kernels::InstructionSet::aten) GTEST_SKIP() << "only kernels pack matrices";
  Random random(1);
  const auto draw = [&](std::int64_t height, std::int64_t width) {
    return random.below(2) == 0 ? random.normal({height, width})
                                : random.normal({width, height}).t();
  };
  for (int round = 0; round < 16; ++round) {
    const Tensor left = draw(1 + random.below(round < 8 ? 9 : 400), 1 + random.below(1100));
    const Tensor right = draw(left.size(1), 16 * (1 + random.below(9)));
    const auto product_on = [&](int count) {
      const ThreadCount threads(count);
      return kernels::matrix::PackedMatrix(GetParam(), right).product(left);
    };
    const Tensor product = product_on(1);
    EXPECT_MATCHES(product, left.to(at::kDouble).mm(right.to(at::kDouble)), 1e-5);
    EXPECT_TRUE(product.equal(product_on(3)));
  }
}

RUN_ON_EACH_INSTRUCTION_SET(MatrixKernels);

}  // namespace
}  // namespace flowrun::test
