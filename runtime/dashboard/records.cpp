#include "runtime/dashboard/records.h"

#include <isa-l/crc.h>

#include <bit>
#include <cstring>
#include <fstream>
#include <stdexcept>

#include "core/text.h"

namespace flowrun {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string masked_crc32c(std::string_view bytes) {
  auto* const start = const_cast<char*>(bytes.data());  // NOLINT(*-const-cast): it is only read.
  const std::uint32_t crc =
      crc32_iscsi(reinterpret_cast<unsigned char*>(start), static_cast<int>(bytes.size()), ~0U);
  return bytes_of<std::uint32_t>(std::rotr(~crc, 15) + 0xa282ead8U);
}

/// Reads `size` bytes, and the checksum that follows them.
bool read_checked(std::istream& stream, std::uint64_t size, std::string& bytes) {
  std::string checksum(sizeof(std::uint32_t), '\0');
  bytes.resize(size);
  return stream.read(bytes.data(), std::ssize(bytes)) &&
         stream.read(checksum.data(), std::ssize(checksum)) && checksum == masked_crc32c(bytes);
}

}  // namespace

std::string frame_record(std::string_view payload) {
  const std::string length = bytes_of<std::uint64_t>(payload.size());
  return (length + masked_crc32c(length)).append(payload).append(masked_crc32c(payload));
}

std::uintmax_t read_records(const std::filesystem::path& file,
                            const std::function<bool(std::string_view)>& keep) {
  constexpr std::uintmax_t framing = sizeof(std::uint64_t) + (2 * sizeof(std::uint32_t));
  const std::uintmax_t size = std::filesystem::file_size(file);
  std::ifstream stream(file, std::ios::binary);
  std::uintmax_t kept = 0;
  std::uint64_t length = 0;
  for (std::string bytes; read_checked(stream, sizeof length, bytes); kept += framing + length) {
    std::memcpy(&length, bytes.data(), sizeof length);
    if (length > size - kept || !read_checked(stream, length, bytes) || !keep(bytes)) break;
  }
  // The caller cuts off what is not kept, so a failed read must not pass for damage.
  if (!stream.is_open() || stream.bad()) {
    throw std::runtime_error("cannot read " + printable(file.string()));
  }
  return kept;
}

}  // namespace flowrun
