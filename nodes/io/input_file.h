#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>

namespace flowrun {

/// An open regular file or member of a tar shard, which any number of threads may read.
class InputFile {
 public:
  /// Device, inode, size and time of the last change: equal only for the same content.
  using Identity = std::tuple<std::uint64_t, std::uint64_t, std::int64_t, std::int64_t>;

  /// Never waits for a pipe or a device. Throws BadItem if the path cannot be a readable file, and
  /// IoError if it is gone or the system fails.
  static std::shared_ptr<const InputFile> open(const std::string& file_or_segment);

  /// Takes over a descriptor.
  explicit InputFile(int descriptor) : descriptor_(descriptor) {}
  /// Where a member lies in its shard.
  struct Window {
    std::int64_t offset = 0;
    std::int64_t size = 0;
  };
  /// A part of a file that is open already.
  InputFile(std::shared_ptr<const InputFile> whole, const Window& window);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] Identity identity() const;
  /// With one, the descriptor is the whole shard's.
  [[nodiscard]] const std::optional<Window>& window() const { return window_; }

 private:
  int descriptor_;
  std::shared_ptr<const InputFile> whole_;
  std::optional<Window> window_;
};

/// A buffered position in a file. Decoding libraries call it from C, so `read` and `seek` keep a
/// failure for `check` to throw. A copy reads on its own.
class FileCursor {
 public:
  explicit FileCursor(std::shared_ptr<const InputFile> file);

  [[nodiscard]] const InputFile& file() const { return *file_; }
  [[nodiscard]] const InputFile::Identity& identity() const { return identity_; }
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::int64_t position() const { return position_; }

  /// As the POSIX calls do.
  std::int64_t read(void* target, std::int64_t count);
  std::int64_t seek(std::int64_t offset, int whence);
  /// Throws IoError if any read has failed.
  void check() const;

  /// Fewer bytes at the end of the file. Keeps the position, and throws on failure.
  std::string bytes_at(std::int64_t offset, std::int64_t count);
  /// From now on, reads find these bytes at `offset`.
  void overlay(std::int64_t offset, std::string bytes);
  /// From now on, the file seems to end there.
  void end_at(std::int64_t size) { size_ = size; }

 private:
  std::int64_t read_directly(char* target, std::int64_t count);

  std::shared_ptr<const InputFile> file_;
  InputFile::Identity identity_;
  std::int64_t size_;
  std::int64_t position_ = 0;
  std::string buffer_;
  std::int64_t buffer_start_ = 0;
  std::string overlay_;
  std::int64_t overlay_start_ = 0;
  int error_ = 0;
};

/// Throws as `InputFile::open` does, and BadItem for more than `max_bytes`.
std::string read_input_file(const std::string& path, std::int64_t max_bytes);

/// Throws IoError: "<action>: <the system's words for `error`>".
[[noreturn]] void throw_io_error(const std::string& action, int error);

}  // namespace flowrun
