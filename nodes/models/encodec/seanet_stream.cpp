#include "nodes/models/encodec/seanet_stream.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <utility>

#include "core/diagnostic.h"
#include "nodes/layers/windows.h"

namespace flowrun {
namespace {

/// A norm over time needs all of its input before it gives anything.
Tensor run_at_the_end(const Seanet& net, const EncodecSettings& settings, std::int64_t input_frame,
                      const Tensor& piece, Stream& stream) {
  constexpr std::int64_t most_values_in_a_layer = std::int64_t{1} << 29;
  Tensor& whole = stream.memory["whole"];
  whole = appended(whole, piece);
  const std::int64_t most_samples = most_values_in_a_layer / settings.seanet.filters;
  if (whole.size(-1) / input_frame * settings.hop() > most_samples) {
    throw InputError(fmt::format(
        "a model with time_group_norm and without segments holds a whole file in memory, and this "
        "one is longer than {} s; split it, or ask for pieces that are longer than the file",
        most_samples / settings.sample_rate));
  }
  return stream.ends ? run_layers(net.layers, std::exchange(whole, {})) : Tensor();
}

Tensor run_piece(const Seanet& net, const EncodecSettings& settings, std::int64_t input_frame,
                 std::int64_t output_frame, const Tensor& piece, Stream& stream) {
  if (settings.seanet.norm == SeanetSettings::Norm::time_group)
    return run_at_the_end(net, settings, input_frame, piece, stream);
  const auto run_part = [&](const SeanetLayers& layers, Windows windows, const Tensor& input,
                            const std::string& key) {
    windows.context = seanet_reach(settings.seanet);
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
