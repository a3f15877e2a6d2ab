#pragma once

#include <string>
#include <vector>

#include "core/diagnostic.h"
#include "runtime/model.h"

// Options name a part of a model by the start of its tensors' names, as in "codec.encoder".
namespace flowrun {

bool lies_in_part(const std::string& tensor, const std::string& part);

/// Throws InputError unless one of the parameters lies in the part.
void expect_part(const std::string& part, const Location& where,
                 const std::vector<ModelTensor>& parameters);

/// The same for a part that an optimizer's option names. It may also be one that the optimizer has
/// frozen, so that freezing needs no other change.
void expect_part(const std::string& part, const Location& where,
                 const std::vector<ModelTensor>& parameters, const Options& optimizer);

}  // namespace flowrun
