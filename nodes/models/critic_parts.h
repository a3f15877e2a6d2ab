#pragma once

#include "core/spec.h"
#include "runtime/value.h"

// What the critics of audio share.
namespace flowrun {

/// Adds the option `channels`, and the ports that all critics have, so that one can stand in for
/// another.
ModelSpec critic_spec(ModelSpec spec, std::string features_help);

/// The options `normalize` and `omit`, in which recipes differ.
OptionSpec normalize_option(bool default_value);
OptionSpec omit_option(const char* default_value);

/// Each item without its mean, and with a peak of 0.8.
Tensor peak_normalized(const Tensor& audio);

}  // namespace flowrun
