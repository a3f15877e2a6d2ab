#include "nodes/data/tar.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <numeric>

#include "nodes/data/names.h"
#include "runtime/node.h"

namespace flowrun {
namespace {

constexpr std::int64_t tar_block = 512;

std::string header_text(std::string_view header, std::size_t offset, std::size_t size) {
  const std::string_view field = header.substr(offset, size);
  return std::string(field.substr(0, field.find('\0')));
}

/// Octal, or big-endian after a marker. Negative if it is neither.
std::int64_t header_number(std::string_view field) {
  std::int64_t number = -1;
  if (field.starts_with('\x80')) {
    number = 0;
    for (const char byte : field.substr(field.size() - 7))
      number = (number * 256) + static_cast<unsigned char>(byte);
    return number;
  }
  field = trim_spaces(field);
  std::from_chars(field.data(), field.data() + field.size(), number, 8);
  return number;
}

bool has_right_checksum(std::string header) {
  const std::int64_t claimed = header_number(std::string_view(header).substr(148, 8));
  header.replace(148, 8, 8, ' ');
  return claimed == std::accumulate(header.begin(), header.end(), 0,
                                    [](int sum, unsigned char byte) { return sum + byte; });
}

std::string name_in_header(const std::string& header) {
  const bool is_posix = header_text(header, 257, 6) == "ustar";
  const std::string folder = is_posix ? header_text(header, 345, 155) : "";
  return (folder.empty() ? "" : folder + "/") + header_text(header, 0, 100);
}

/// The value of a key among pax records, which are "<length> <key>=<value>\n".
std::optional<std::string> pax_value(std::string_view records, const std::string& key) {
  for (std::size_t length = 0; !records.empty(); records.remove_prefix(length)) {
    length = 0;
    std::from_chars(records.data(), records.data() + records.size(), length);
    if (length < 3 || length > records.size()) break;
    std::string_view record = records.substr(0, length - 1);
    record.remove_prefix(record.find(' ') + 1);
    if (record.starts_with(key + "=")) return std::string(record.substr(key.size() + 1));
  }
  return std::nullopt;
}

}  // namespace

TarReader::TarReader(std::shared_ptr<const InputFile> archive, std::int64_t header)
    : archive_(std::move(archive)), size_(std::get<2>(archive_->identity())), position_(header) {}

std::string TarReader::bytes_at(std::int64_t offset, std::int64_t count) {
  std::string bytes(count, '\0');
  const ssize_t got = ::pread(archive_->descriptor(), bytes.data(), count, offset);
  if (got < 0) throw_io_error("cannot read the shard", errno);
  bytes.resize(got);
  return bytes;
}

std::optional<TarMember> TarReader::next() {
  constexpr std::int64_t longest_extension = 1 << 20;
  TarMember member{.header = position_};
  while (position_ < size_) {
    const std::string header = bytes_at(position_, tar_block);
    if (header.find_first_not_of('\0') == std::string::npos) break;
    const bool sound = header.size() == tar_block && has_right_checksum(header);
    const std::int64_t size = sound ? header_number(std::string_view(header).substr(124, 12)) : -1;
    if (size < 0)
      throw BadItem(
          fmt::format("the shard is damaged or no plain tar file, at byte {}", position_));
    member.data = {position_ + tar_block, size};
    if (member.data.offset + size > size_)
      throw BadItem(
          fmt::format("truncated: the shard ends within the member at byte {}", position_));
    position_ = member.data.offset + ((size + tar_block - 1) / tar_block * tar_block);
    const char type = header[156];
    if (type == 'L' || type == 'x') {
      const std::string more = bytes_at(member.data.offset, std::min(size, longest_extension));
      member.name = type == 'L' ? header_text(more, 0, more.size())
                                : pax_value(more, "path").value_or(member.name);
    } else if (type == '0' || type == '\0' || type == '7') {
      if (member.name.empty()) member.name = name_in_header(header);
      return member;
    } else {
      member = {.header = position_};
    }
  }
  return std::nullopt;
}

}  // namespace flowrun
