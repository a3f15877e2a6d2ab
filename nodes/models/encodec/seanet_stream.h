#pragma once

#include "nodes/models/encodec/settings.h"

// SEANet on a signal that arrives piece by piece. Each gives what the piece completes, which may be
// an undefined tensor. Together the results are the whole signal's, unless the norm is
// `time_group`: that takes its statistics from half a minute at a time.
namespace flowrun {

Tensor encode_piece(const Seanet& encoder, const EncodecSettings& settings, const Tensor& audio,
                    Stream& stream);
Tensor decode_piece(const Seanet& decoder, const EncodecSettings& settings, const Tensor& latent,
                    Stream& stream);

}  // namespace flowrun
