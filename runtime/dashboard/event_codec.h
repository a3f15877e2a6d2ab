#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/summary.h"

// TensorBoard's `Event` messages, as its event.proto and summary.proto define them.
namespace flowrun {

/// What every event file starts with.
std::string encode_version_event();

/// Tells a reader to forget what it has seen of this step and of later ones.
std::string encode_start_event(std::int64_t step);

/// One or more summaries, all of one step.
std::string encode_event(std::span<const Summary> summaries);

struct DecodedEvent {
  std::int64_t step = 0;
  std::vector<Summary> summaries = {};
};

/// Reads what the functions above wrote.
DecodedEvent decode_event(std::string_view bytes);

}  // namespace flowrun
