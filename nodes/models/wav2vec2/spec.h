#pragma once

#include "core/spec.h"

namespace flowrun::wav2vec2 {

ModelSpec encoder_spec();

}  // namespace flowrun::wav2vec2
