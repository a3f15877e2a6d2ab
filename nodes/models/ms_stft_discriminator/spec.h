#pragma once

#include "core/spec.h"

namespace flowrun {

ModelSpec ms_stft_discriminator_spec();

}  // namespace flowrun
