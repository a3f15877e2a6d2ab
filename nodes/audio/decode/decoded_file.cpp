#include "nodes/audio/decode/decoded_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "nodes/audio/decode/file_cache.h"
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

std::shared_ptr<const InputFile> make_scratch_file() {
  std::string name = std::filesystem::temp_directory_path() / "flowrun-XXXXXX";
  const int descriptor = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) throw_io_error("cannot make a temporary file", errno);
  ::unlink(name.c_str());
  return std::make_shared<const InputFile>(descriptor);
}

}  // namespace flowrun
