#pragma once

#include <string>

#include "core/options.h"

// The config.json of transformers' EncodecModel.
namespace flowrun::transformers {

bool is_encodec_config(const std::string& json);

/// As options of the `encodec` model. Throws InputError for what that cannot be.
Literal read_config(const std::string& json);

/// That format has no model without an LSTM or a norm, so those are stated as one layer and as
/// weight norm.
std::string write_config(const Options& options);

/// What AutoProcessor reads.
std::string write_preprocessor_config(const Options& options);

}  // namespace flowrun::transformers
