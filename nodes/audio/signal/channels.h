#pragma once

#include <cstdint>
#include <string>

#include "runtime/value.h"

namespace flowrun {

struct ChannelMix {
  Tensor samples;
  std::string warning;  ///< Empty unless the usual mix could not be used.
};

/// [channels, samples] with another number of channels. More channels repeat the given ones in
/// turn, and fewer average them. Those of `speakers` fold down as ITU-R BS.775 has it.
/// Where the channels would cancel each other, the loudest one stands for them all.
ChannelMix mix_channels(const Tensor& samples, std::int64_t channels, std::uint32_t speakers = 0);

}  // namespace flowrun
