#include <ATen/ATen.h>

#include <limits>

#include "nodes/layers/codebook.h"
#include "tests/nodes/kernels/each_instruction_set.h"

namespace flowrun::test {
namespace {

class NearestKernels : public EachInstructionSet {};

TEST_P(NearestKernels, FindTheFirstNearestEntry) {
  Random random(1);
  const ThreadCount threads(3);
  for (const std::int64_t size : {16, 20, 48, 256}) {
    struct Holder : Model {
      void call(MethodCall& /*call*/) override {}
    } model;
    const std::int64_t width = 1 + random.below(20);
    const Codebook codebook(Scope(model, random), {.size = size, .width = width});
    // Small whole numbers have exact distances, and many ties.
    const Tensor entries = model.state().at("embed").copy_(random.normal({size, width}).round());
    const Tensor rows = random.normal({1 + random.below(200), width}).round();
    rows[0][0] = std::numeric_limits<float>::quiet_NaN();
    const Tensor distances = (rows.unsqueeze(1) - entries).square().sum(2);
    EXPECT_TRUE(codebook.nearest(rows).equal(distances.argmin(1))) << size;
  }
}

RUN_ON_EACH_INSTRUCTION_SET(NearestKernels);

}  // namespace
}  // namespace flowrun::test
