#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace flowrun {

/// The bytes of the picture that Graphviz's `dot` makes in a format such as "svg" or "png". Throws
/// std::runtime_error if that fails, saying what to install if `dot` is missing, and TimedOut
/// after `timeout`. Any thread may call it.
std::string render_with_graphviz(const std::string& dot, const std::string& format,
                                 std::optional<std::chrono::seconds> timeout = {});

}  // namespace flowrun
