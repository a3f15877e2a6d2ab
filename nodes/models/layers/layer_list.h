#pragma once

#include <vector>

#include "nodes/models/layers/layer.h"

namespace flowrun {

struct DeclaredLayer {
  const LayerType* type;
  Options options;  ///< With defaults and `in` filled in, and two values in every list.
};

const std::vector<LayerType>& layer_types();

/// Reads the option `layers`. Mistakes go to `report_error` under paths such as "layers.3.kernel", and
/// the result is then incomplete.
std::vector<DeclaredLayer> read_layers(const Literal& list, const ReportError& report_error);

}  // namespace flowrun
