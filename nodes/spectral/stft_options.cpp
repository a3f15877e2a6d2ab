#include "nodes/spectral/stft_options.h"

#include <fmt/format.h>

namespace flowrun {

std::vector<OptionSpec> stft_options() {
  return {
      {"n_fft", OptionKind::integer, "The FFT's length, in samples", 1024, fft_length_range},
      {"hop", OptionKind::integer, "Samples from one frame to the next", 256, between(1, 65536)},
      {.name = "window",
       .kind = OptionKind::integer,
       .help = "The Hann window's length; `n_fft` when left out",
       .range = fft_length_range,
       .optional = true},
      {.name = "padding",
       .kind = OptionKind::text,
       .help = "Reflects n_fft / 2 samples at each end, or (n_fft - hop) / 2, or none",
       .default_value = "center",
       .choices = {"center", "same", "none"}}};
}

void check_stft_options(const Options& options, const std::vector<std::string>& /*wires*/,
                        const ReportError& report_error) {
  const std::int64_t n_fft = options.integer("n_fft");
  for (const char* name : {"hop", "window"}) {
    if (options.has(name) && options.integer(name) > n_fft) {
      report_error(
          name,
          fmt::format("{} = {} is longer than n_fft = {}", name, options.integer(name), n_fft),
          fmt::format("shorten '{}', or raise 'n_fft'", name));
    }
  }
}

StftSettings read_stft_settings(const Options& options) {
  const std::int64_t n_fft = options.integer("n_fft");
  const std::int64_t hop = options.integer("hop");
  StftSettings settings{.n_fft = n_fft,
                        .hop = hop,
                        .window = options.has("window") ? options.integer("window") : n_fft};
  if (options.text("padding") == "center") settings.padding = n_fft / 2;
  if (options.text("padding") == "same") settings.padding = (n_fft - hop) / 2;
  return settings;
}

Value spectrum_of_input(const Value& audio, const StftSettings& settings, Lane lane) {
  try {
    return padded_spectrum(audio, settings);
  } catch (const AudioTooShort& error) {
    if (lane == Lane::data) throw BadItem(error.what());
    throw;
  }
}

}  // namespace flowrun
