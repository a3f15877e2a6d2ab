#include "nodes/layers/factorized_quantizer.h"

#include <ATen/ATen.h>

#include "tests/support/direct_calls.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

TEST(FactorizedQuantizer, MatchesDescriptsUnderQuantizerDropout) {
  const Vectors vectors("dac/quantizer");
  LayerHost host;
  const FactorizedQuantizer quantizer(
      host.scope(), {.width = 12, .codebooks = 3, .codebook_size = 16, .codebook_width = 4});
  vectors.load("weight.", host);
  const Quantized result =
      quantizer.quantize(vectors["latent"], 3, at::tensor({1, 2, 3, 3}, at::kLong));
  EXPECT_MATCHES(result.latent, vectors["quantized"], 1e-5);
  EXPECT_MATCHES(result.codes, vectors["codes"], 0);
  EXPECT_MATCHES(result.commitment, vectors["loss"], 1e-5);

  const Tensor objective = result.commitment + result.latent.square().sum();
  for (const ModelTensor& weight : host.tensors()) {
    EXPECT_MATCHES(gradient_of(objective, weight.tensor), vectors["gradient." + weight.name], 1e-4)
        << weight.name;
  }
}

}  // namespace
}  // namespace flowrun::test
