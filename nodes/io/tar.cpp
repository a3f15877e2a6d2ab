#include "nodes/io/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <optional>
#include <unordered_map>

#include "runtime/node.h"

namespace flowrun {
namespace {

constexpr std::int64_t tar_block = 512;

class TarHeaders {
 public:
  explicit TarHeaders(const std::shared_ptr<const InputFile>& file) : file_(file) {
    archive_read_support_format_tar(reader_.get());
    archive_read_set_options(reader_.get(), "read_concatenated_archives,!mac-ext");
    const auto read = [](archive*, void* self, const void** bytes) -> la_ssize_t {
      auto& headers = *static_cast<TarHeaders*>(self);
      *bytes = headers.block_.data();
      return headers.file_.read(headers.block_.data(), std::ssize(headers.block_));
    };
    const auto skip = [](archive*, void* self, la_int64_t count) -> la_int64_t {
      FileCursor& cursor = static_cast<TarHeaders*>(self)->file_;
      count = std::min(count, cursor.size() - cursor.position());
      cursor.seek(count, SEEK_CUR);
      return count;
    };
    status_ = archive_read_open2(reader_.get(), this, nullptr, read, skip, nullptr);
  }

  /// Null at the end, and where the file is damaged.
  archive_entry* next() {
    // In any other locale, the library would rewrite names.
    static const locale_t plain = ::newlocale(LC_ALL_MASK, "C", nullptr);
    archive_entry* entry = nullptr;
    if (is_going()) {
      const locale_t before = ::uselocale(plain);
      status_ = archive_read_next_header(reader_.get(), &entry);
      ::uselocale(before);
    }
    file_.check();
    return is_going() ? entry : nullptr;
  }

  [[nodiscard]] std::int64_t position() const { return archive_filter_bytes(reader_.get(), 0); }
  [[nodiscard]] bool has_ended() const { return status_ == ARCHIVE_EOF; }

 private:
  [[nodiscard]] bool is_going() const { return status_ == ARCHIVE_OK || status_ == ARCHIVE_WARN; }

  FileCursor file_;
  std::array<char, 2 * tar_block> block_{};
  std::unique_ptr<archive, decltype(&archive_read_free)> reader_{archive_read_new(),
                                                                 archive_read_free};
  int status_ = ARCHIVE_OK;
};

/// Writers end with two blocks of zeros, and fill up to a record: 20 blocks, or a power of two.
bool is_usual_padding(std::int64_t zeros, std::int64_t size) {
  const auto bits = static_cast<std::uint64_t>(size);
  const auto record = static_cast<std::int64_t>(std::min<std::uint64_t>(bits & -bits, 1U << 20U));
  return zeros <= std::max(record, 20 * tar_block) + (2 * tar_block);
}

}  // namespace

void read_tar(const std::shared_ptr<const InputFile>& file,
              const std::function<void(TarMember)>& visit) {
  FileCursor bytes(file);
  TarHeaders headers(file);
  std::unordered_map<std::string, InputFile::Window> link_targets;
  std::optional<TarMember> last;  // Whole only if something sound follows it.
  const auto pass_on_last = [&] {
    if (last) visit(std::move(*last));
    last.reset();
  };
  std::int64_t end = 0;
  while (archive_entry* const entry = headers.next()) {
    pass_on_last();
    InputFile::Window data{headers.position(), archive_entry_size(entry)};
    if (data.size < 0 || data.size > bytes.size() - data.offset ||
        archive_entry_sparse_count(entry) > 0) {
      throw BadItem(
          fmt::format("truncated: the shard lacks a part of the member at byte {}", data.offset));
    }
    end = data.offset + ((data.size + tar_block - 1) / tar_block * tar_block);
    const char* const name = archive_entry_pathname(entry);
    const char* const link = archive_entry_hardlink(entry);
    const bool is_file =
        link != nullptr ? link_targets.contains(link) : archive_entry_filetype(entry) == AE_IFREG;
    if (name == nullptr || !is_file) continue;
    if (link != nullptr) data = link_targets[link];
    link_targets[name] = data;
    last = {name, data};
  }
  if (headers.has_ended() && !is_usual_padding(bytes.size() - end, bytes.size())) {
    if (last && bytes.bytes_at(last->data.offset + last->data.size - 1, 1)[0] != '\0')
      pass_on_last();
    throw BadItem("truncated: the shard ends in zeros, as an unfinished download does");
  }
  pass_on_last();
  if (!headers.has_ended())
    throw BadItem(fmt::format("the shard is damaged or no plain tar file, at byte {}", end));
  if (bytes.size() - end < tar_block)
    throw BadItem("truncated: the shard has no end mark, so members may be missing");
}

}  // namespace flowrun
