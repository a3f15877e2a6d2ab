#pragma once

#include <optional>

#include "nodes/eval/signal_pair.h"

namespace flowrun {

class PesqMissing : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Wide-band PESQ (ITU-T P.862.2) of the means of the channels, by the Python package `pesq`. A
/// long recording gets the mean over equal parts. Nothing if none of them has speech. Throws
/// PesqMissing.
std::optional<double> wide_band_pesq(const SignalPair& signals);

}  // namespace flowrun
