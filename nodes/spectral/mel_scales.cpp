#include "nodes/spectral/mel_scales.h"

#include <algorithm>
#include <utility>

namespace flowrun {

std::vector<OptionSpec> mel_scale_options(Literal::List default_windows) {
  return {{"windows", OptionKind::integers,
           "The window of each scale, in samples; its hop is a quarter of it",
           std::move(default_windows), fft_length_range},
          {"mels", OptionKind::integer, "Mel bands at each scale", 64, between(1, 1024)},
          {"floor", OptionKind::number, "The least power, applied before the logarithm", 1e-5,
           at_least(1e-30)}};
}

void check_mel_scales(const Options& options, const std::vector<std::string>& /*wires*/,
                      const ReportError& report_error) {
  if (options.integers("windows").empty()) {
    report_error("windows", "'windows' is empty", "list at least one length, such as [1024]");
  }
}

std::vector<MelScale> read_mel_scales(const Options& options) {
  std::vector<MelScale> scales;
  for (const std::int64_t window : options.integers("windows")) {
    scales.push_back(
        {.window = window, .mels = options.integer("mels"), .floor = options.number("floor")});
  }
  return scales;
}

OptionSpec mel_filters_option() {
  return {.name = "filters",
          .kind = OptionKind::text,
          .help =
              "librosa's filters of equal area on Slaney's scale, or torchaudio's of equal height "
              "on HTK's",
          .default_value = "slaney",
          .choices = {"slaney", "htk"}};
}

std::int64_t min_samples(const std::vector<MelScale>& scales) {
  std::int64_t samples = 0;
  for (const MelScale& scale : scales) samples = std::max(samples, scale.stft().min_samples());
  return samples;
}

}  // namespace flowrun
