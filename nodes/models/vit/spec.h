#pragma once

#include "core/spec.h"

namespace flowrun::vit {

ModelSpec vit_spec();

}  // namespace flowrun::vit
