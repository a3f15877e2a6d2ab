#pragma once

#include "nodes/models/encodec/settings.h"

namespace flowrun {

struct EncodecParts {
  const EncodecSettings* settings;
  const Sequential* encoder;
  const ResidualQuantizer* quantizer;
  const Sequential* decoder;
};

/// An encoder and a decoder and, for a causal model, a further pair that keeps a state. A model
/// with segments gets those of one segment.
std::map<std::string, std::string> encodec_onnx_files(const EncodecParts& model,
                                                      std::int64_t stages);

}  // namespace flowrun
