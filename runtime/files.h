#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

// File operations that report every failure, as a std::system_error that names the path.
namespace flowrun {

std::string read_file(const std::filesystem::path& file);

/// Returns once the bytes are on the disk.
void write_file(const std::filesystem::path& file, std::string_view bytes);

using ByteSink = std::function<void(std::string_view)>;

/// The same for bytes that `produce` hands over piece by piece, so that they are never all in
/// memory.
void stream_to_file(const std::filesystem::path& file,
                    const std::function<void(const ByteSink&)>& produce);

/// Readers see the old file or the new one, never a part, even after a crash.
void replace_file(const std::filesystem::path& file, std::string_view bytes);

/// A file that is written bit by bit, and takes its place only once it is whole. Otherwise it
/// leaves nothing behind.
class PartialFile {
 public:
  explicit PartialFile(std::filesystem::path file);
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile();

  void write_at(std::int64_t offset, std::string_view bytes);
  [[nodiscard]] const std::filesystem::path& path() const { return file_; }

  /// `place` moves the finished file to its path.
  using Place = std::function<void(const std::filesystem::path&, const std::filesystem::path&)>;
  void commit(const Place& place = {});

 private:
  struct Open;

  std::filesystem::path file_;
  std::filesystem::path partial_;
  std::unique_ptr<Open> open_;
};

void append_file(const std::filesystem::path& file, std::string_view bytes);

/// Makes a file's content, or a folder's entries, last through a power cut.
void sync_path(const std::filesystem::path& path);

bool is_run_folder(const std::filesystem::path& folder);

}  // namespace flowrun
