#pragma once

#include <cstdint>
#include <vector>

#include "core/spec.h"

namespace flowrun::asgan {

struct LayerShape {
  std::int64_t channels = 0;
  std::int64_t kernel = 0;
  std::int64_t frames = 0;
};

ModelSpec generator_spec();

/// Empty if the option `layers` is malformed.
std::vector<LayerShape> read_layer_shapes(const Options& options);

/// The cutoff before each layer, and after the last.
std::vector<double> layer_cutoffs(const Options& options);

ModelSpec discriminator_spec();

}  // namespace flowrun::asgan
