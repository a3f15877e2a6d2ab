#pragma once

#include <functional>
#include <string>

#include "runtime/value.h"

// Codes as a stream of bits: by frame and then by codebook, low bit first.
namespace flowrun {

/// Gives fewer bytes only at the end.
using ReadBytes = std::function<std::string(std::int64_t offset, std::int64_t count)>;

class CodePacker {
 public:
  explicit CodePacker(int bits) : bits_(bits) {}

  /// The whole bytes that these codes [codebooks, frames] complete. With `fills_up`, the last is
  /// filled with zeros.
  std::string pack(const Tensor& codes, bool fills_up);

 private:
  int bits_;
  std::uint64_t pending_ = 0;
  unsigned pending_bits_ = 0;
};

/// int64 [codebooks, frames], which begin at a bit of the first byte.
Tensor unpack_codes(std::string_view bytes, int first_bit, int bits, std::int64_t codebooks,
                    std::int64_t frames);

std::string big_endian(std::uint64_t value, int bytes);
std::uint64_t from_big_endian(std::string_view bytes);

}  // namespace flowrun
