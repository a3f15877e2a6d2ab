#include "nodes/audio/signal/limits.h"

#include <fmt/format.h>

#include "runtime/node.h"

namespace flowrun {

void check_item_size(std::int64_t channels, std::int64_t frames) {
  if (frames <= max_item_samples / channels) return;
  throw BadItem(fmt::format(
      "too long to hold at once: {} x {} samples, and the limit is {}; load crops with `seconds`, "
      "or split the file",
      channels, frames, max_item_samples));
}

}  // namespace flowrun
