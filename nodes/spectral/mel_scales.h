#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/spec.h"
#include "nodes/spectral/mel.h"

// The options of the nodes that compare log-mel spectrograms at several resolutions.
namespace flowrun {

std::vector<OptionSpec> mel_scale_options(Literal::List default_windows);
void check_mel_scales(const Options& options, const std::vector<std::string>& wires,
                      const ReportError& report_error);
std::vector<MelScale> read_mel_scales(const Options& options);

/// The option `filters`, whose value "htk" sets MelSettings::htk.
OptionSpec mel_filters_option();

/// The fewest samples that all the scales can transform.
std::int64_t min_samples(const std::vector<MelScale>& scales);

}  // namespace flowrun
