#include "nodes/layers/group_norm.h"

#include <ATen/ATen.h>

#include "tests/nodes/kernels/each_instruction_set.h"
#include "tests/support/direct_calls.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

class GroupNormKernels : public EachInstructionSet {};

TEST_P(GroupNormKernels, MatchFloat64OnSignalsWithAnOffset) {
  Random random(1);
  const ThreadCount threads(3);
  const at::NoGradGuard no_grad;
  for (int trial = 0; trial < 20; ++trial) {
    const std::int64_t channels = 1 + random.below(70);
    LayerHost host;
    const GroupNorm norm(host.scope(), 1, channels);
    const Tensor weight = host.state().at("weight").copy_(random.normal({channels}));
    const Tensor bias = host.state().at("bias").copy_(random.normal({channels}));
    const Tensor signal =
        (5 + random.normal({1 + random.below(3), 2 + random.below(3000), channels}))
            .transpose(1, 2);
    const Tensor addend = trial % 2 == 0 ? signal.sin() : Tensor();
    Tensor expected =
        at::group_norm(signal.to(at::kDouble), 1, weight.to(at::kDouble), bias.to(at::kDouble));
    if (addend.defined()) expected += addend;
    EXPECT_MATCHES(norm.consume(signal, addend), expected.to(at::kFloat), 1e-5) << trial;
  }
}

RUN_ON_EACH_INSTRUCTION_SET(GroupNormKernels);

TEST(GroupNorm, TheCausalNormsOwnGradientsAreAutograds) {
  LayerHost host;
  const GroupNorm norm(host.scope(), 2, 6);
  const Tensor weight = host.parameters()[0];
  weight.detach().copy_(Random(1).normal({6}));
  const Tensor x = (Random(2).normal({2, 6, 50}) + 20).requires_grad_(true);
  const Tensor loss = (norm.causal(x) * Random(3).normal({2, 6, 50})).sum();
  const std::vector<Tensor> sources = {x, weight, host.parameters()[1]};
  const auto own = torch::autograd::grad({loss}, sources, {}, /*retain_graph=*/true);
  const auto taped = torch::autograd::grad({loss}, sources, {}, true, /*create_graph=*/true);
  for (std::size_t i = 0; i < sources.size(); ++i) EXPECT_MATCHES(own[i], taped[i], 1e-5);
}

}  // namespace
}  // namespace flowrun::test
