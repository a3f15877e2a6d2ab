#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "nodes/data/input_file.h"

namespace flowrun {

struct TarMember {
  std::string name;
  std::int64_t header = 0;  ///< Where its first header starts.
  InputFile::Window data;
};

/// Walks over the regular files of an uncompressed ustar, GNU or pax archive. Archive libraries
/// read only from the start, whereas this may begin at any member.
class TarReader {
 public:
  explicit TarReader(std::shared_ptr<const InputFile> archive, std::int64_t header = 0);

  /// Nothing at the end. Throws BadItem where the archive is damaged or cut short.
  std::optional<TarMember> next();

 private:
  std::string bytes_at(std::int64_t offset, std::int64_t count);

  std::shared_ptr<const InputFile> archive_;
  std::int64_t size_;
  std::int64_t position_;
};

}  // namespace flowrun
