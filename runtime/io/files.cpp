#include "runtime/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "core/text.h"
#include "runtime/digest.h"

namespace flowrun {

class OpenFile {
 public:
  OpenFile(std::filesystem::path path, int flags)
      : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) fail("open");
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { ::close(descriptor_); }

  [[nodiscard]] std::string read_all() const {
    std::string bytes;
    std::error_code no_size;
    if (const auto size = std::filesystem::file_size(path_, no_size); !no_size) bytes.reserve(size);
    std::array<char, 1U << 16U> block{};
    while (true) {
      const ssize_t got = ::read(descriptor_, block.data(), block.size());
      if (got == 0) return bytes;
      if (got > 0) {
        bytes.append(block.data(), got);
      } else if (errno != EINTR) {
        fail("read");
      }
    }
  }

  void write_all(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
      if (written >= 0) {
        bytes.remove_prefix(written);
      } else if (errno != EINTR) {
        fail("write");
      }
    }
  }

  void seek(std::int64_t offset) const {
    if (::lseek(descriptor_, offset, SEEK_SET) < 0) fail("write");
  }

  void sync() const {
    // Some network file systems cannot sync a folder, and say so with EINVAL.
    if (::fsync(descriptor_) != 0 && errno != EINVAL) fail("write");
  }

  /// NFS may tell of a full quota only when a descriptor is closed.
  void flush() const {
    if (::close(::fcntl(descriptor_, F_DUPFD_CLOEXEC, 0)) != 0 && errno != EINTR) fail("write");
  }

 private:
  [[noreturn]] void fail(const std::string& action) const {
    const int cause = errno;
    throw std::system_error(cause, std::generic_category(),
                            "cannot " + action + " " + printable(path_.string()));
  }

  std::filesystem::path path_;
  int descriptor_;
};

std::string read_file(const std::filesystem::path& file) {
  return OpenFile(file, O_RDONLY).read_all();
}

void write_file(const std::filesystem::path& file, std::string_view bytes) {
  stream_to_file(file, [&](const ByteSink& sink) { sink(bytes); });
}

void stream_to_file(const std::filesystem::path& file,
                    const std::function<void(const ByteSink&)>& produce) {
  const OpenFile open(file, O_WRONLY | O_CREAT | O_TRUNC);
  produce([&](std::string_view bytes) { open.write_all(bytes); });
  open.sync();
}

namespace {

/// A legal name may leave no room for more.
std::string partial_name(const std::string& name) {
  constexpr std::size_t longest_kept = 128;
  return "." + (name.size() > longest_kept ? digest_of(name) : name) + ".partial";
}

}  // namespace

struct PartialFile::Open : OpenFile {
  using OpenFile::OpenFile;
};

PartialFile::PartialFile(std::filesystem::path file)
    : file_(std::move(file)),
      partial_(file_.parent_path() / partial_name(file_.filename())),
      open_(std::make_unique<Open>(partial_, O_WRONLY | O_CREAT | O_TRUNC)) {}

PartialFile::~PartialFile() {
  std::error_code ignored;
  if (open_) std::filesystem::remove(partial_, ignored);
}

void PartialFile::write_at(std::int64_t offset, std::string_view bytes) {
  open_->seek(offset);
  open_->write_all(bytes);
}

void PartialFile::commit(const Place& place) {
  open_->sync();
  if (place) {
    place(partial_, file_);
  } else {
    std::filesystem::rename(partial_, file_);
  }
  open_.reset();
}

void replace_file(const std::filesystem::path& file, std::string_view bytes) {
  PartialFile partial(file);
  partial.write_at(0, bytes);
  partial.commit();
}

void append_file(const std::filesystem::path& file, std::string_view bytes) {
  const OpenFile open(file, O_WRONLY | O_CREAT | O_APPEND);
  open.write_all(bytes);
  open.flush();
}

void sync_path(const std::filesystem::path& path) { OpenFile(path, O_RDONLY).sync(); }

}  // namespace flowrun
