#pragma once

#include <optional>

#include "nodes/eval/signal_pair.h"

namespace flowrun {

struct Intelligibility {
  double stoi = 0;      ///< Taal et al., 2011
  double extended = 0;  ///< Jensen and Taal, 2016
};

/// Short-time objective intelligibility of the means of the channels. Nothing if the original has
/// less than about 0.4 s that is not silent.
std::optional<Intelligibility> intelligibility(const SignalPair& signals);

}  // namespace flowrun
