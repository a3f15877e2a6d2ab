#include "nodes/audio/formats/decoded_file.h"

#include <fmt/format.h>

#include <algorithm>

#include "nodes/audio/formats/file_cache.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

constexpr std::size_t kept_decoded_bytes = std::size_t{2} << 30U;
constexpr std::size_t kept_decoded_files = 128;  // Each holds a descriptor.

}  // namespace

std::size_t DecodedFile::cost() const {
  return std::max<std::size_t>(FileCursor(samples).size(), kept_decoded_bytes / kept_decoded_files);
}

void check_decoded_bytes(std::int64_t bytes) {
  if (bytes < max_decoded_bytes) return;
  throw BadItem(fmt::format("too long: its format is decoded whole, up to {} GiB; split the file",
                            max_decoded_bytes >> 30U));
}

std::shared_ptr<const DecodedFile> decode_once(const FileCursor& file,
                                               const std::function<DecodedFile()>& decode) {
  static FileCache<DecodedFile> recent(kept_decoded_bytes);
  return recent.get(file.identity(), decode);
}

}  // namespace flowrun
