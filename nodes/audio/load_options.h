#pragma once

#include "core/spec.h"
#include "nodes/audio/formats/load.h"

// What the nodes that load audio share.
namespace flowrun {

OptionSpec rate_option(std::string help, bool optional);
OptionSpec channels_option(std::string help, bool optional);

/// Those of `load_audio`. A node may go without `short` or `redraw_below_db`.
std::vector<OptionSpec> audio_request_options();
AudioRequest read_audio_request(const Options& options);
std::int64_t cache_bytes(const Options& options);

}  // namespace flowrun
