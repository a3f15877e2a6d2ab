#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Telling from a file's name which recording it holds, whatever its format, folder or chunking.
namespace flowrun {

/// "a/b-chunk000012.wav" for chunk 12 of "a/b.wav".
std::string name_of_chunk(std::string_view name, std::int64_t chunk);

/// The name without its extension, and without the number of a chunk: "a/b" for that one.
std::string_view recording_of(std::string_view name);

/// A hash of the last `depth` parts of that.
std::uint64_t recording_key(std::string_view name, int depth = 1);

inline constexpr int whole_name = 1 << 16;

}  // namespace flowrun
