#pragma once

#include <cstdint>
#include <string>

namespace flowrun {

/// The bytes of the standard input, for a reader that goes back only a little.
class StandardInput {
 public:
  /// Waits for them, and gives fewer only at the end. Throws IoError.
  std::string bytes_at(std::int64_t offset, std::int64_t count);
  /// No later read begins before this.
  void forget_before(std::int64_t offset);

 private:
  std::string held_;
  std::int64_t start_ = 0;
};

}  // namespace flowrun
