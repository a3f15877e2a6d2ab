#pragma once

#include "core/spec.h"

namespace flowrun::hifigan {

/// The hidden layers in each network of the two discriminators.
inline constexpr std::size_t period_layers = 5;
inline constexpr std::size_t scale_layers = 7;

ModelSpec vocoder_spec();

std::vector<std::int64_t> upsampling_kernels(const Options& options);

ModelSpec multi_period_spec();

ModelSpec multi_scale_spec();

}  // namespace flowrun::hifigan
