#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace flowrun {

/// Users' text made safe for a terminal: control characters and invalid UTF-8 become escapes.
std::string printable(std::string_view text);

/// The candidate that `word` is most likely a misspelling of; empty when none is close.
std::string closest(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace flowrun
