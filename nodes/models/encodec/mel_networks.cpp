#include "nodes/models/encodec/mel_networks.h"

#include <ATen/ATen.h>

#include "nodes/layers/convnext.h"
#include "nodes/layers/layer_parts.h"
#include "nodes/models/vocos/backbone.h"
#include "nodes/models/vocos/ends.h"

namespace flowrun {
namespace {

/// Log-mel frames of audio between zeros, one for each hop that it begins.
class MelFrames : public Layer {
 public:
  MelFrames(const StftSettings& stft, const MelSettings& filters)
      : stft_(stft), log_mel_({stft.n_fft, stft.hop, stft.n_fft, 0}, filters) {
    declare(Timing::window(stft.n_fft, stft.hop, stft.padding));
  }

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override {
    return log_mel_.to_onnx(pad_ends(input, 1, {stft_.padding, stft_.padding}, stft_.hop))
        .op("Max", {floor})
        .op("Sub", {center})
        .op("Div", {spread});
  }

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& /*call*/) const override {
    const Tensor audio = input.tensor();
    const std::int64_t missing = (stft_.hop - (audio.size(2) % stft_.hop)) % stft_.hop;
    const Tensor frames = log_mel_(pad_ends(audio, {stft_.padding, stft_.padding + missing}));
    return Value((frames.clamp_min(floor) - center) / spread)
        .with_lengths(lengths_after(input, {{stft_.n_fft, stft_.hop, stft_.n_fft - 1}}));
  }

 private:
  // Without them, each update would move all latents further than the codebooks can follow.
  static constexpr double floor = -8;
  static constexpr double center = -1.5;
  static constexpr double spread = 4;

  StftSettings stft_;
  vocos::LogMel log_mel_;
};

StftSettings mel_network_stft(std::int64_t hop) { return {4 * hop, hop, 4 * hop, 3 * hop / 2}; }

}  // namespace

Sequential mel_encoder(const Scope& scope, const MelNetworkSettings& settings) {
  const auto [rate, hop, bands, width, blocks, latent] = settings;
  Sequential network;
  network.add(MelFrames(mel_network_stft(hop),
                        {rate, 4 * hop, bands, 0, static_cast<double>(rate) / 2, /*htk=*/true}));
  network.add(Conv1d(scope / "embed",
                     {.in = bands, .out = width, .kernel = 3, .padding = same_padding(3)}));
  network.add(
      ConvNext(scope / "convnext", {.width = width, .inner_width = 2 * width, .scale = 0.1}));
  network.add(Conv1d(scope / "out", {.in = width, .out = latent}));
  return network;
}

Sequential mel_decoder(const Scope& scope, const MelNetworkSettings& settings) {
  const std::int64_t width = settings.width;
  Sequential network = vocos::backbone(scope, {settings.latent, width, 2 * width, settings.blocks});
  network.add(vocos::FourierHead(scope / "head", width, mel_network_stft(settings.hop)));
  return network;
}

}  // namespace flowrun
