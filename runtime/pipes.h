#pragma once

#include <string_view>

namespace flowrun {

/// In place of a path, it stands for the standard input or output.
inline constexpr std::string_view pipe_name = "-";

/// Keeps the standard output for `write_to_pipe`. From now on, all text goes to the standard error.
void reserve_standard_output();
/// Throws std::system_error.
void write_to_pipe(std::string_view bytes);

}  // namespace flowrun
