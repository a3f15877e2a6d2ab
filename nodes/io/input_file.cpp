#include "nodes/io/input_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "nodes/io/segment.h"
#include "nodes/io/shards.h"
#include "runtime/node.h"
#include "runtime/threading.h"

namespace flowrun {
namespace {

constexpr std::int64_t cursor_buffer_size = std::int64_t{16} * 1024;

[[noreturn]] void throw_cannot_open(int error) {
  if (error == EACCES || error == ELOOP || error == ENAMETOOLONG) {
    throw BadItem("cannot open it: " + std::generic_category().message(error));
  }
  throw_io_error("cannot open it", error);
}

}  // namespace

void throw_io_error(const std::string& action, int error) {
  throw IoError(action + ": " + std::generic_category().message(error));
}

std::shared_ptr<const InputFile> InputFile::open(const std::string& file_or_segment) {
  const std::string path = split_segment_path(file_or_segment).file;
  if (auto member = open_shard_member(path)) return member;
  const WaitingForFile waiting;
  // Merely opening a device can have effects, so look first.
  struct stat status = {};
  if (::stat(path.c_str(), &status) != 0) throw_cannot_open(errno);
  if (!S_ISREG(status.st_mode)) throw BadItem("not a regular file, but a folder, pipe or device");
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) throw_cannot_open(errno);
  return std::make_shared<const InputFile>(descriptor);
}

InputFile::InputFile(std::shared_ptr<const InputFile> whole, const Window& window)
    : descriptor_(whole->descriptor()), whole_(std::move(whole)), window_(window) {}

InputFile::~InputFile() {
  if (!whole_) ::close(descriptor_);
}

std::string read_input_file(const std::string& path, std::int64_t max_bytes) {
  FileCursor file(InputFile::open(path));
  if (file.size() > max_bytes)
    throw BadItem(fmt::format("it is larger than the limit of {} MiB", max_bytes >> 20));
  return file.bytes_at(0, file.size());
}

InputFile::Identity InputFile::identity() const {
  struct stat status = {};
  if (::fstat(descriptor_, &status) != 0) throw_io_error("cannot read it", errno);
  const Window part = window_.value_or(Window{0, status.st_size});
  // Adding the offset keeps the members of one shard apart.
  return {status.st_dev, status.st_ino, part.size,
          (status.st_ctim.tv_sec * 1'000'000'000) + status.st_ctim.tv_nsec + part.offset};
}

FileCursor::FileCursor(std::shared_ptr<const InputFile> file)
    : file_(std::move(file)), identity_(file_->identity()), size_(std::get<2>(identity_)) {}

std::int64_t FileCursor::read_directly(char* target, std::int64_t count) {
  const std::int64_t offset = position_ + file_->window().value_or(InputFile::Window{}).offset;
  const WaitingForFile waiting;
  ssize_t got = ::pread(file_->descriptor(), target, count, offset);
  while (got < 0 && errno == EINTR) got = ::pread(file_->descriptor(), target, count, offset);
  // Nothing before the end means that the file shrank while it was open.
  if (got <= 0) error_ = got < 0 ? errno : ESTALE;
  return std::max<std::int64_t>(got, 0);
}

std::int64_t FileCursor::read(void* target, std::int64_t count) {
  auto* const bytes = static_cast<char*>(target);
  const std::int64_t first = position_;
  const std::int64_t end = first + std::min(count, size() - first);
  while (position_ < end && error_ == 0) {
    char* const next = bytes + (position_ - first);
    if (position_ >= buffer_start_ && position_ < buffer_start_ + std::ssize(buffer_)) {
      position_ +=
          static_cast<std::int64_t>(buffer_.copy(next, end - position_, position_ - buffer_start_));
    } else if (end - position_ >= cursor_buffer_size) {
      position_ += read_directly(next, end - position_);
    } else {
      buffer_.resize(cursor_buffer_size);
      buffer_.resize(read_directly(buffer_.data(), cursor_buffer_size));
      buffer_start_ = position_;
    }
  }
  const std::int64_t overlay_end = std::min(position_, overlay_start_ + std::ssize(overlay_));
  for (std::int64_t i = std::max(first, overlay_start_); i < overlay_end; ++i) {
    bytes[i - first] = overlay_[i - overlay_start_];
  }
  return position_ - first;
}

std::int64_t FileCursor::seek(std::int64_t offset, int whence) {
  std::int64_t origin = 0;
  if (whence == SEEK_CUR) origin = position_;
  if (whence == SEEK_END) origin = size();
  std::int64_t target = 0;
  if (__builtin_add_overflow(origin, offset, &target) || target < 0) return -1;
  position_ = target;
  return position_;
}

void FileCursor::check() const {
  if (error_ != 0) throw_io_error("cannot read it", error_);
}

std::string FileCursor::bytes_at(std::int64_t offset, std::int64_t count) {
  const std::int64_t before = std::exchange(position_, offset);
  std::string bytes(count, '\0');
  bytes.resize(read(bytes.data(), count));
  position_ = before;
  check();
  return bytes;
}

void FileCursor::overlay(std::int64_t offset, std::string bytes) {
  overlay_start_ = offset;
  overlay_ = std::move(bytes);
}

}  // namespace flowrun
