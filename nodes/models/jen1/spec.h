#pragma once

#include "core/spec.h"

namespace flowrun::jen1 {

ModelSpec unet_spec();

}  // namespace flowrun::jen1
