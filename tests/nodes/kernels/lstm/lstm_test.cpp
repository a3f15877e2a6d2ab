#include "nodes/layers/lstm.h"

#include <ATen/ATen.h>

#include <limits>

#include "tests/nodes/kernels/derivatives.h"
#include "tests/nodes/kernels/each_instruction_set.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

/// Two layers, in the type of the input. float64 runs in ATen, which makes it the judge.
TensorMap lstm_results(const Tensor& values, bool twice = false) {
  struct Holder : Model {
    void call(MethodCall& /*call*/) override {}
  } model;
  const Lstm lstm(Scope(model, Random(2)), values.size(2), /*layers=*/2, /*zero_biases=*/false);
  std::vector<Tensor> inputs = model.parameters();
  for (const Tensor& weight : inputs) weight.set_data(weight.detach().to(values.dtype()));
  inputs.push_back(values.detach().requires_grad_());
  return with_derivatives(lstm(inputs.back()), inputs, twice);
}

class LstmKernels : public EachInstructionSet {};

TEST_P(LstmKernels, MatchFloat64OnRandomShapes) {
  Random random(3);
  for (const std::int64_t width : {16, 24, 32, 48, 80, 144}) {
    for (const std::int64_t times : {1, 2, 19}) {
      const Tensor input = random.normal({1 + random.below(11), width, times}).permute({2, 0, 1});
      SCOPED_TRACE(input.sizes());
      EXPECT_MATCHES(lstm_results(input), lstm_results(input.to(at::kDouble)), 1e-5);
    }
  }
}

TEST_P(LstmKernels, SaturateOnHugeInputs) {
  const Tensor input = Random(4).normal({5, 3, 16}) * 1e8;
  EXPECT_MATCHES(lstm_results(input).at("output"), lstm_results(input.to(at::kDouble)).at("output"),
                 1e-5);
}

TEST_P(LstmKernels, DifferentiateTwice) {
  const Tensor input = Random(5).normal({4, 2, 16});
  EXPECT_MATCHES(lstm_results(input, true), lstm_results(input.to(at::kDouble), true), 1e-5);
}

TEST_P(LstmKernels, CarryNanForwardInItsItemAlone) {
  const Tensor input = Random(6).normal({4, 2, 16});
  input[2][1][5] = std::numeric_limits<float>::quiet_NaN();
  const TensorMap results = lstm_results(input);
  const Tensor expected = at::zeros({4, 2, 16}, at::kBool);
  expected.select(1, 1).slice(0, 2).fill_(true);
  EXPECT_TRUE(results.at("output").isnan().equal(expected));
  EXPECT_TRUE(results.at("gradient 0").isnan().any().item<bool>());
}

TEST_P(LstmKernels, AgreeOnSeveralThreadsAndRepeatExactly) {
  const Tensor input = Random(7).normal({3, 20, 256});
  const ThreadCount threads(3);
  const TensorMap results = lstm_results(input);
  EXPECT_MATCHES(results, lstm_results(input.to(at::kDouble)), 1e-5);
  EXPECT_MATCHES(results, lstm_results(input), 0);
}

RUN_ON_EACH_INSTRUCTION_SET(LstmKernels);

}  // namespace
}  // namespace flowrun::test
