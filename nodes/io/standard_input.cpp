#include "nodes/io/standard_input.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "nodes/io/input_file.h"

namespace flowrun {

std::string StandardInput::bytes_at(std::int64_t offset, std::int64_t count) {
  std::array<char, 4096> block{};
  while (start_ + std::ssize(held_) < offset + count) {
    const ssize_t got = ::read(STDIN_FILENO, block.data(), block.size());
    if (got == 0) break;
    if (got < 0 && errno != EINTR) throw_io_error("cannot read the standard input", errno);
    if (got > 0) held_.append(block.data(), got);
  }
  return held_.substr(std::min<std::size_t>(offset - start_, held_.size()), count);
}

void StandardInput::forget_before(std::int64_t offset) {
  held_.erase(0, offset - start_);
  start_ = offset;
}

}  // namespace flowrun
