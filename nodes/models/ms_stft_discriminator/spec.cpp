#include "nodes/models/ms_stft_discriminator/spec.h"

#include <fmt/format.h>

#include <algorithm>

#include "nodes/models/critic_parts.h"
#include "nodes/spectral/stft.h"

namespace flowrun {
namespace {

void check_resolutions(const Options& options, const std::vector<std::string>& /*wires*/,
                       const ReportError& report_error) {
  const std::vector<std::int64_t> n_ffts = options.integers("n_ffts");
  if (n_ffts.empty()) {
    report_error("n_ffts", "'n_ffts' is empty", "list at least one length, such as [1024]");
  }
  for (const char* name : {"hops", "windows"}) {
    if (options.has(name) &&
        !std::ranges::equal(options.integers(name), n_ffts, std::less_equal())) {
      report_error(
          name,
          fmt::format("{} = {} does not fit n_ffts = {}", name, options.literal(name).str(),
                      options.literal("n_ffts").str()),
          fmt::format("give one for each FFT and no longer than it, or leave '{}' out", name));
    }
  }
}

AudioNeeds discriminator_audio_needs(const Options& options) {
  AudioNeeds needs{.channels = options.integer("channels")};
  for (const std::int64_t n_fft : options.integers("n_ffts"))
    needs.least_samples = std::max(needs.least_samples, n_fft);
  return needs;
}

}  // namespace

ModelSpec ms_stft_discriminator_spec() {
  using enum OptionKind;
  return critic_spec(
      {.type = "ms_stft_discriminator",
       .help = "Judges audio by its complex spectrograms, with one network for each resolution",
       .options = {{"filters", integer, "The width of the hidden layers", 32, between(1, 1024)},
                   {"n_ffts", integers, "Each network's FFT length, in samples",
                    Literal::List{1024, 2048, 512}, fft_length_range},
                   {.name = "hops",
                    .kind = integers,
                    .help = "Each network's hop; a quarter of its FFT when left out",
                    .range = at_least(1),
                    .optional = true},
                   {.name = "windows",
                    .kind = integers,
                    .help = "Each network's Hann window; as long as its FFT when left out",
                    .range = fft_length_range,
                    .optional = true},
                   {"slope", number, "The leaky ReLU has this slope below zero", 0.2,
                    between(0, 1)}},
       .check = check_resolutions,
       .audio_needs = discriminator_audio_needs},
      "A list of all networks' hidden layers' outputs");
}

}  // namespace flowrun
