#pragma once

#include <cstdint>
#include <vector>

#include "nodes/spectral/mel.h"
#include "runtime/batch_share.h"
#include "runtime/value.h"

// Each loss is a float32 tensor without dimensions. Padding does not count, and items count alike.
namespace flowrun {

/// `values.abs().mean()`, with a backward that is one tensor in the layout of `values`.
Tensor mean_absolute(const Tensor& values, const Lengths& lengths = {});

/// The sum over the scales of the mean absolute and the mean squared difference in log-mel power.
/// Zeros fill up an item whose length is too short for the longest window.
Tensor mel_loss(const Tensor& real, const Tensor& fake, std::int64_t rate,
                const std::vector<MelScale>& scales, const Lengths& lengths = {});

enum class AdversarialKind { hinge, least_squares, logistic, linear };

/// What the logits should have said.
enum class Verdict { real, fake };

/// The mean over the networks of how far their logits are from `wanted`.
Tensor adversarial_loss(const Value::List& logits, AdversarialKind kind, Verdict wanted);

/// The mean over the layers of the mean absolute difference, each divided by the mean magnitude of
/// `real` on all ranks if `relative`. No gradient reaches `real`.
Tensor feature_loss(const Value::List& real, const Value::List& fake, bool relative,
                    const BatchShare& share = BatchShare::whole());

}  // namespace flowrun
