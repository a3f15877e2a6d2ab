#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "nodes/io/scratch_file.h"

// For recordings that can only be decoded from their start: that is done once, to a scratch file.
namespace flowrun {

struct DecodedFile {
  std::shared_ptr<const InputFile> samples;
  std::string flaw = {};

  [[nodiscard]] std::size_t cost() const;
};

/// Throws BadItem if a decoded file of this size is past the limit.
void check_decoded_bytes(std::int64_t bytes);
constexpr std::int64_t max_decoded_bytes = std::int64_t{4} << 30U;

/// The result of `decode`, which is kept for the most recent files.
std::shared_ptr<const DecodedFile> decode_once(const FileCursor& file,
                                               const std::function<DecodedFile()>& decode);

}  // namespace flowrun
