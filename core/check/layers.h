#pragma once

#include <vector>

#include "core/spec.h"

namespace flowrun {

struct DeclaredLayer {
  const LayerSpec* spec;
  Options options;  ///< With defaults and `in` filled in, also in nested layers, and two values in
                    ///< every list.
};

/// Reads a list of layers. Mistakes are reported under paths such as "3.kernel", and the result is
/// then incomplete.
std::vector<DeclaredLayer> read_layers(const Literal& list, const Catalog& catalog,
                                       const ReportError& report_error);

}  // namespace flowrun
