#include <ATen/ATen.h>

#include <limits>

#include "nodes/spectral/stft.h"
#include "tests/nodes/kernels/derivatives.h"
#include "tests/nodes/kernels/each_instruction_set.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

void expect_spectrum_as_in_aten(const Tensor& values, const StftSettings& settings, bool twice) {
  const auto compute = [&] {
    const Tensor audio = values.detach().requires_grad_();
    const Tensor parts = at::view_as_real(short_time_spectrum(audio, settings));
    return with_derivatives(twice ? parts.square() : parts, {audio}, twice);
  };
  const TensorMap results = compute();
  EXPECT_MATCHES(results, compute(), 0);
  const kernels::ForcedInstructionSet forced(kernels::InstructionSet::aten);
  EXPECT_MATCHES(results, compute(), 1e-5)
      << "n_fft " << settings.n_fft << ", hop " << settings.hop;
}

class StftKernels : public EachInstructionSet {};

TEST_P(StftKernels, MatchAtenOnRandomShapes) {
  Random random(1);
  const ThreadCount threads(3);
  for (const std::int64_t n_fft : {4, 8, 16, 32, 100, 128, 256, 2048}) {
    for (const std::int64_t hop : {std::int64_t{1}, 1 + random.below(n_fft), n_fft}) {
      const StftSettings settings{.n_fft = n_fft,
                                  .hop = hop,
                                  .window = n_fft - random.below(n_fft / 2),
                                  .padding = random.below(2) * n_fft / 2,
                                  .normalized = random.below(2) == 0};
      const Tensor audio =
          random.normal({n_fft + random.below(40 * hop), 1 + random.below(3), 1 + random.below(2)});
      expect_spectrum_as_in_aten(audio.movedim(0, -1), settings, /*twice=*/false);
    }
  }
}

TEST_P(StftKernels, DifferentiateTwice) {
  expect_spectrum_as_in_aten(Random(2).normal({2, 200}), {.n_fft = 32, .hop = 8, .window = 32},
                             /*twice=*/true);
}

TEST_P(StftKernels, KeepNanInTheFramesThatHoldIt) {
  const Tensor audio = Random(3).normal({1, 200});
  audio[0][100] = std::numeric_limits<float>::quiet_NaN();
  const Tensor spectrum = short_time_spectrum(audio, {.n_fft = 32, .hop = 8, .window = 32});
  EXPECT_TRUE(spectrum.isnan().any(-1).equal(audio.unfold(-1, 32, 8).isnan().any(-1)));
}

RUN_ON_EACH_INSTRUCTION_SET(StftKernels);

}  // namespace
}  // namespace flowrun::test
