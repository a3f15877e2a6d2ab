#include "nodes/codes/packed_codes.h"

#include <ATen/ATen.h>

#include <span>

namespace flowrun {

std::string CodePacker::pack(const Tensor& codes, bool fills_up) {
  const Tensor by_frame = codes.t().contiguous();
  std::string bytes;
  for (const std::int64_t code : std::span(by_frame.data_ptr<std::int64_t>(), by_frame.numel())) {
    pending_ |= static_cast<std::uint64_t>(code) << pending_bits_;
    for (pending_bits_ += bits_; pending_bits_ >= 8; pending_bits_ -= 8, pending_ >>= 8U)
      bytes += static_cast<char>(pending_);
  }
  if (fills_up && std::exchange(pending_bits_, 0) > 0)
    bytes += static_cast<char>(std::exchange(pending_, 0));
  return bytes;
}

Tensor unpack_codes(std::string_view bytes, int first_bit, int bits, std::int64_t codebooks,
                    std::int64_t frames) {
  const Tensor codes = at::empty({frames, codebooks}, at::kLong);
  std::size_t next = 0;
  std::uint64_t pending =
      static_cast<std::uint64_t>(static_cast<unsigned char>(bytes[next++])) >> first_bit;
  int held = 8 - first_bit;
  for (std::int64_t& code : std::span(codes.data_ptr<std::int64_t>(), codes.numel())) {
    for (; held < bits; held += 8)
      pending |= static_cast<std::uint64_t>(static_cast<unsigned char>(bytes[next++])) << held;
    code = static_cast<std::int64_t>(pending & ((std::uint64_t{1} << bits) - 1));
    pending >>= bits;
    held -= bits;
  }
  return codes.t();
}

std::string big_endian(std::uint64_t value, int bytes) {
  std::string text;
  for (int shift = 8 * (bytes - 1); shift >= 0; shift -= 8)
    text += static_cast<char>(value >> shift);
  return text;
}

std::uint64_t from_big_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (const char byte : bytes) value = (value << 8U) | static_cast<unsigned char>(byte);
  return value;
}

}  // namespace flowrun
