#pragma once

#include <string>

#include "core/spec.h"

namespace flowrun {

/// Every type with its line of help, for a terminal.
std::string list_types(const Catalog& catalog);

/// All that is declared about the types of that name. Throws InputError if there is none, and
/// may then suggest one of the `other_names`.
std::string describe_type(const Catalog& catalog, const std::string& name,
                          std::vector<std::string> other_names = {});

/// The manual's reference page, in Markdown.
std::string reference_page(const Catalog& catalog);

}  // namespace flowrun
