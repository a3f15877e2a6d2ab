#pragma once

#include "core/spec.h"

namespace flowrun::deep_privacy2 {

ModelSpec generator_spec();

ModelSpec discriminator_spec();

}  // namespace flowrun::deep_privacy2
