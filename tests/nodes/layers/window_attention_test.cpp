#include "nodes/layers/window_attention.h"

#include <ATen/ATen.h>

#include "runtime/random.h"
#include "tests/nodes/kernels/each_instruction_set.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

Tensor masked_attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                        std::int64_t window) {
  const Tensor age = at::arange(keys.size(2) - queries.size(2), keys.size(2)).unsqueeze(1) -
                     at::arange(keys.size(2));
  const Tensor scores = queries.to(at::kDouble).matmul(keys.to(at::kDouble).mT()) /
                        std::sqrt(static_cast<double>(queries.size(3)));
  const Tensor shares = scores.masked_fill(age.lt(0) | age.ge(window), -INFINITY).softmax(3);
  return shares.matmul(values.to(at::kDouble)).transpose(1, 2).flatten(2).to(at::kFloat);
}

using WindowedAttention = EachInstructionSet;

TEST_P(WindowedAttention, MatchesAFullMaskWithAndWithoutATape) {
  Random random(1);
  for (int round = 0; round < 30; ++round) {
    const std::int64_t heads = 1 + random.below(3);
    const std::int64_t head_width = 2 + (2 * random.below(36));
    const WindowAttention attention{heads * head_width, heads, 1 + random.below(40)};
    const std::int64_t frames = round < 2 ? 600 : 1 + random.below(60);
    const std::int64_t earlier = round % 3 == 0 ? 0 : random.below(50);
    const Tensor queries = random.normal({2, heads, frames, head_width});
    const Tensor keys = random.normal({2, heads, earlier + frames, head_width});
    const Tensor values = random.normal(keys.sizes());
    const at::AutoGradMode tape(round % 2 == 0);
    EXPECT_MATCHES(attention(queries, keys, values),
                   masked_attention(queries, keys, values, attention.window), 1e-5)
        << "round " << round;
  }
}

RUN_ON_EACH_INSTRUCTION_SET(WindowedAttention);

}  // namespace
}  // namespace flowrun::test
