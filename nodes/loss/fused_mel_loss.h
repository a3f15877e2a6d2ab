#pragma once

#include <cstdint>
#include <vector>

#include "nodes/kernels/hand_over.h"
#include "nodes/spectral/mel.h"

namespace flowrun {

/// The kernel needs windows that are powers of two, and has no gradient for `real`.
bool can_fuse_mel_loss(const Tensor& real, const Tensor& fake, const std::vector<MelScale>& scales);

/// `mel_loss` together with its gradient, a few frames at a time, so that no spectrogram is ever
/// stored. `formula` takes {real, fake}, and serves double backward.
Tensor fused_mel_loss(const Tensor& real, const Tensor& fake, std::int64_t rate,
                      const std::vector<MelScale>& scales, const kernels::AtenFormula& formula);

}  // namespace flowrun
