#pragma once

#include "nodes/eval/signal_pair.h"

// The metrics of audio_metrics.h with their nodes' defaults, for one recording of any length.
namespace flowrun {

double si_snr(const SignalPair& signals);
double mel_distance(const SignalPair& signals);
double stft_distance(const SignalPair& signals);

}  // namespace flowrun
