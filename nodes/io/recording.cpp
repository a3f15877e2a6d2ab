#include "nodes/io/recording.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>

#include "nodes/io/names.h"

namespace flowrun {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

/// Where "-chunk12" or "_chunk_12" starts, if the stem ends in that or goes on with a hyphen.
std::size_t start_of_chunk_number(std::string_view stem) {
  constexpr std::string_view word = "chunk";
  const std::size_t at = stem.rfind(word);
  if (at == std::string_view::npos || at < 2 || stem[at - 2] == '/' ||
      std::string_view("-_.").find(stem[at - 1]) == std::string_view::npos)
    return std::string_view::npos;
  std::string_view rest = stem.substr(at + word.size());
  if (rest.starts_with('-') || rest.starts_with('_')) rest.remove_prefix(1);
  const std::size_t digits = std::min(rest.find_first_not_of(decimal_digits), rest.size());
  const bool ends_there =
      digits == rest.size() || (rest[digits] == '-' && rest.find('/') == std::string_view::npos);
  return digits > 0 && ends_there ? at - 1 : std::string_view::npos;
}

}  // namespace

std::string name_of_chunk(std::string_view name, std::int64_t chunk) {
  const std::string_view stem = without_extension(name);
  return fmt::format("{}-chunk{:06}{}", stem, chunk, name.substr(stem.size()));
}

std::string_view recording_of(std::string_view name) {
  // Chunks that flowrun 0.1 stored as tensors have a bare number of this length.
  constexpr std::size_t bare_digits = 6;
  const std::string_view stem = without_extension(name);
  const std::size_t last = stem.find_last_not_of(decimal_digits);
  if (name.ends_with(".safetensors") && last != std::string_view::npos && last > 0 &&
      stem[last] == '-' && stem.size() - last - 1 == bare_digits)
    return stem.substr(0, last);
  return stem.substr(0, start_of_chunk_number(stem));
}

std::uint64_t recording_key(std::string_view name, int depth) {
  std::string_view key = recording_of(name);
  for (std::size_t end = key.size(); end > 0 && end != std::string_view::npos;) {
    end = key.rfind('/', end - 1);
    if (end == std::string_view::npos || --depth > 0) continue;
    key.remove_prefix(end + 1);
    break;
  }
  return XXH3_64bits(key.data(), key.size());
}

}  // namespace flowrun
