#pragma once

#include "core/spec.h"

namespace flowrun::t5 {

ModelSpec encoder_spec();

}  // namespace flowrun::t5
