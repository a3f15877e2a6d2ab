#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "runtime/value.h"

// Short names for contents, by which a run tells whether something is still what it was.
namespace flowrun {

inline constexpr std::size_t digest_length = 16;

std::string digest_of(std::string_view bytes);

/// Of the names and the values, whatever the device and the floating-point type.
std::string digest_of(const TensorMap& tensors);

/// How much is read of a set of files to tell its contents, so that a start stays quick for any
/// size: evenly spaced files, and of each all bytes or evenly spaced blocks.
class ContentSample {
 public:
  explicit ContentSample(std::int64_t files);

  [[nodiscard]] bool takes(std::int64_t file) const { return file % stride_ == 0; }
  [[nodiscard]] bool reads_whole(std::int64_t size) const { return size <= bytes_each_; }

  using Read = std::function<std::string(std::int64_t offset, std::int64_t count)>;
  [[nodiscard]] std::string digest(std::int64_t size, const Read& read) const;

 private:
  std::int64_t stride_;
  std::int64_t bytes_each_;
};

/// Of a file, or of the names, sizes and sampled contents of a folder's files; not of their place.
std::string digest_of_files(const std::filesystem::path& place);

}  // namespace flowrun
