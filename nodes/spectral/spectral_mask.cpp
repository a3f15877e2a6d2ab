#include <ATen/ATen.h>
#include <fmt/format.h>

#include "nodes/layers/layer_parts.h"
#include "nodes/layers/nesting.h"
#include "nodes/spectral/stft.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class SpectralMask : public Layer {
 public:
  static LayerSpec spec() {
    return {.type = "spectral_mask",
            .help =
                "Multiplies the STFT of audio by what its own layers make of the log10 magnitudes, "
                "and gives audio of the same length",
            .options = {in_option(),
                        {"n_fft", OptionKind::integer, "The Hann window's length, in samples", 512,
                         fft_length_range},
                        {"hop", OptionKind::integer, "Samples from one frame to the next", 128,
                         between(1, 65536)},
                        nested_layers_option(
                            "They take and give [batch, in * (n_fft / 2 + 1), frames]")},
            .check =
                [](const Options& options, const auto& /*wires*/, const ReportError& report_error) {
                  if (2 * options.integer("hop") > options.integer("n_fft"))
                    report_error("hop", "hop is more than half of n_fft",
                                 "shorten 'hop', or raise 'n_fft'");
                },
            .inner_width =
                [](const Options& options) {
                  return options.integer("in") * ((options.integer("n_fft") / 2) + 1);
                }};
  }

  SpectralMask(const Options& options, const Scope& scope)
      : channels_(options.integer("in")),
        stft_{.n_fft = options.integer("n_fft"),
              .hop = options.integer("hop"),
              .window = options.integer("n_fft")},
        network_(build_layers(options.literal("layers"), scope)) {
    const Timing& inner = network_.timing();
    const auto in_samples = [&](double frames) {
      return (std::max(frames, 0.0) * static_cast<double>(stft_.hop)) +
             static_cast<double>(stft_.n_fft);
    };
    declare(scope, fmt::format("spectral_mask {}, hop {}", stft_.n_fft, stft_.hop),
            {.stride = stft_.hop * inner.stride,
             .upsampling = stft_.hop * inner.stride,
             .past = in_samples(inner.past),
             .future = in_samples(inner.future)});
  }

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override {
    const Tensor audio = input.tensor();
    expect_window_axes(audio, 1);
    expect_width(audio, 1, channels_);
    // Zeros at both ends let as many windows cover the first and last samples as any other.
    const std::int64_t lead = stft_.n_fft - stft_.hop;
    const std::int64_t length = audio.size(-1);
    const Tensor spectrum =
        short_time_spectrum(at::constant_pad_nd(audio, {lead, stft_.n_fft - 1}), stft_);
    const Tensor levels =
        ((spectral_power(spectrum) + 1e-10).log10() / 2).transpose(2, 3).flatten(1, 2);
    const Lengths samples = lengths_unless_along(input, 1);
    const Lengths frames = samples ? samples.windowed(1 - lead, stft_.hop, 0) : Lengths();
    const Value mask = network_.apply(Value(frames.filled(levels)).with_lengths(frames), call);
    if (mask.tensor().sizes() != levels.sizes()) {
      throw InputError(fmt::format("its layers must keep the shape of {}, but give {}",
                                   Value(levels).describe(), mask.describe()));
    }
    const Tensor gains = mask.tensor().to(at::kFloat).unflatten(1, {channels_, -1}).transpose(2, 3);
    return input.with(inverse_spectrum(spectrum * gains, stft_).narrow(-1, lead, length));
  }

 private:
  std::int64_t channels_;
  StftSettings stft_;
  Sequential network_;
};

const Register<SpectralMask> spectral_mask_type;

}  // namespace
}  // namespace flowrun
