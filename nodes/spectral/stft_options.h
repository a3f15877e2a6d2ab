#pragma once

#include "nodes/spectral/stft.h"
#include "runtime/node.h"

// What the nodes that take or undo an STFT share.
namespace flowrun {

std::vector<OptionSpec> stft_options();
void check_stft_options(const Options& options, const std::vector<std::string>& wires,
                        const ReportError& report_error);
StftSettings read_stft_settings(const Options& options);

/// The `padded_spectrum` of a node's input. Above `batch`, too short an item is a bad one.
Value spectrum_of_input(const Value& audio, const StftSettings& settings, Lane lane);

}  // namespace flowrun
