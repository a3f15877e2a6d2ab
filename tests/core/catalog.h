#pragma once

#include "core/spec.h"

namespace flowrun::test {

/// A few types of every sort, declared only: enough to say a small GAN.
const Catalog& small_catalog();

}  // namespace flowrun::test
