#include "nodes/models/encodec/seanet_stream.h"

#include <ATen/ATen.h>

#include "nodes/layers/windows.h"

namespace flowrun {
namespace {

Tensor run_piece(const Seanet& net, const EncodecSettings& settings, std::int64_t input_frame,
                 std::int64_t output_frame, const Tensor& piece, Stream& stream) {
  constexpr std::int64_t seconds_to_normalize = 30;
  const bool sees_all = settings.seanet.norm == SeanetSettings::Norm::time_group;
  const auto run_part = [&](const SeanetLayers& layers, Windows windows, const Tensor& input,
                            const std::string& key) {
    windows.context = seanet_reach(settings.seanet);
    windows.size = sees_all ? seconds_to_normalize * settings.frame_rate() : 0;
    return run_in_windows([&](const Tensor& window) { return run_layers(layers, window); }, windows,
                          input, stream, key);
  };
  const auto lstm = net.layers.find(net.lstm_place);
  Tensor signal =
      run_part({net.layers.begin(), lstm}, {.input_frame = input_frame}, piece, "before");
  if (net.lstm && signal.defined()) {
    signal = signal +
             net.lstm->resume(signal.permute({2, 0, 1}), stream.memory["lstm"]).permute({1, 2, 0});
  }
  return run_part({std::next(lstm), net.layers.end()}, {.output_frame = output_frame}, signal,
                  "after");
}

}  // namespace

Tensor encode_piece(const Seanet& encoder, const EncodecSettings& settings, const Tensor& audio,
                    Stream& stream) {
  return run_piece(encoder, settings, settings.hop(), 1, audio, stream);
}

Tensor decode_piece(const Seanet& decoder, const EncodecSettings& settings, const Tensor& latent,
                    Stream& stream) {
  return run_piece(decoder, settings, 1, settings.hop(), latent, stream);
}

}  // namespace flowrun
