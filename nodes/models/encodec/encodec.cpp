#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "nodes/layers/residual_quantizer.h"
#include "nodes/models/audio_input.h"
#include "nodes/models/encodec/settings.h"
#include "runtime/registry.h"
#include "runtime/transfer.h"

namespace flowrun {
namespace {

constexpr double least_level = 1e-8;

/// The RMS of the mean of the channels, [batch, 1]; never zero. Padding does not count: `lengths`
/// are those of the whole items, of which `audio` is the part from `offset` on.
Tensor audio_level(const Tensor& audio, const std::vector<std::int64_t>& lengths,
                   std::int64_t offset) {
  const Tensor squares = audio.mean(1).square();
  Tensor power = squares.mean(1, /*keepdim=*/true);
  if (!lengths.empty()) {
    const Tensor ends = to_device(at::tensor(lengths, at::kLong), audio.device()).unsqueeze(1);
    const Tensor own = at::arange(audio.size(-1), ends.options()) + offset < ends;
    power = (squares * own).sum(1, /*keepdim=*/true) / own.sum(1, /*keepdim=*/true).clamp_min(1);
  }
  // The clamp keeps the root's gradient finite on silence.
  return power.clamp_min(1e-36).sqrt() + least_level;
}

class Encodec : public Model {
 public:
  static ModelSpec spec() { return encodec_spec(); }

  Encodec(const Options& options, const Random& random)
      : settings_(options),
        encoder_(seanet_encoder(Scope(*this, random) / "encoder", settings_.seanet)),
        quantizer_(Scope(*this, random) / "quantizer" / "vq", settings_.quantizer),
        decoder_(seanet_decoder(Scope(*this, random) / "decoder", settings_.seanet)) {}

  /// Codebooks learn from all items at once, and in a causal model padding reaches no further back
  /// than an item's last frame.
  [[nodiscard]] PaddingUse padding_use(const MethodCall& call) const override {
    const bool causal = settings_.seanet.causal && !settings_.segments &&
                        settings_.seanet.norm != SeanetSettings::Norm::time_group;
    return causal && call.training && call.method == "forward" ? PaddingUse::masked
                                                               : Model::padding_use(call);
  }

  [[nodiscard]] std::optional<Timing> timing(std::string_view method) const override {
    if (settings_.segments) return {};
    if (method == "decode") return decoder_.timing();
    const Timing encoding =
        (settings_.normalize ? Timing::global() : Timing()).then(encoder_.timing());
    return method == "encode" ? encoding : encoding.then(decoder_.timing());
  }

  void call(MethodCall& call) override {
    if (call.method == "encode") {
      encode(call.ports, call.stream);
    } else if (call.method == "decode") {
      decode(call.ports, call.stream);
    } else {
      forward(call.ports, call.training && settings_.codebooks_learn ? &call.random : nullptr,
              call.share);
    }
  }

 private:
  /// Each list has one tensor for each segment, or none if the model has no such thing.
  struct Encoded {
    std::vector<Tensor> scales;
    std::vector<Tensor> latents;
    std::vector<Tensor> quantized;
    std::vector<Tensor> codes;
    std::vector<Tensor> commitments;
  };

  void forward(Ports& ports, Random* learning, const BatchShare& share) {
    const Encoded encoded =
        run_encoder(ports, learning, nullptr, share, /*wants_commitments=*/true);
    const Value& input = ports.in("audio");
    const Tensor audio =
        run_decoder(quantizes() ? encoded.quantized : encoded.latents, encoded.scales, nullptr);
    ports.out("audio", input.with(audio.narrow(-1, 0, input.tensor().size(-1))));
    if (!quantizes()) {
      ports.out("commitment", at::zeros({}, audio.options()));
      return;
    }
    const CodeSpread spread =
        code_spread(Value(at::cat(encoded.codes, -1)).with_lengths(frames_of(input)),
                    settings_.quantizer.codebook.size, share);
    ports.out("commitment", at::stack(encoded.commitments).sum());
    ports.out("codes", by_segment(encoded.codes));
    ports.out("usage", spread.usage);
    ports.out("perplexity", spread.perplexity);
  }

  void encode(Ports& ports, Stream* stream) {
    const Encoded encoded =
        run_encoder(ports, nullptr, stream, BatchShare::whole(), /*wants_commitments=*/false);
    ports.out("codes", by_segment(encoded.codes));
    ports.out("scale", by_segment(encoded.scales));
    if (stream == nullptr) ports.out("length", ports.in("audio").tensor().size(-1));
    ports.out("latent", by_segment(encoded.latents));
    const std::vector<Tensor>& embedded = quantizes() ? encoded.quantized : encoded.latents;
    // A caller in C++ may ask for the other outputs alone.
    if (!embedded.empty() && std::ranges::count(ports.output_names(), "embedding") > 0)
      ports.out("embedding", embedded.size() == 1 ? embedded[0] : at::cat(embedded, -1));
  }

  void decode(Ports& ports, Stream* stream) const {
    // The encoder may have had nothing to give for this piece.
    if (stream != nullptr && ports.in("codes").absent() && ports.in("latent").absent()) return;
    const std::vector<Tensor> latents = latents_to_decode(ports);
    const Value& scale = ports.in("scale");
    const std::vector<Tensor> scales = scale.absent() ? std::vector<Tensor>() : scale.tensors();
    if (latents.empty() || (latents.size() > 1 && !settings_.segments) ||
        (!scale.absent() && scales.size() != latents.size())) {
      throw InputError(fmt::format(
          "cannot decode {} segments with {} scales; wire the outputs of this model's 'encode'",
          latents.size(), scales.size()));
    }
    Tensor audio = run_decoder(latents, scales, stream);
    if (!audio.defined()) return;
    if (const Value& length = ports.in("length"); !length.absent())
      audio = cut_to_length(audio, length.integer(), stream);
    ports.out("audio", Value(audio, {.rate = settings_.sample_rate}));
  }

  /// In a stream, `length` is the whole file's.
  static Tensor cut_to_length(const Tensor& audio, std::int64_t length, Stream* stream) {
    Stream whole{.ends = true};
    Stream& place = stream != nullptr ? *stream : whole;
    Tensor& counted = place.memory["samples"];
    const std::int64_t before = counted.defined() ? counted.item<std::int64_t>() : 0;
    const std::int64_t after = before + audio.size(-1);
    counted = at::scalar_tensor(after, at::kLong);
    if (length < 1 || (place.ends && length > after)) {
      throw InputError(fmt::format(
          "the length is {}, but the codes hold 1 to {} samples; wire the length from 'encode'",
          length, after));
    }
    return audio.slice(-1, 0, std::max<std::int64_t>(0, length - before));
  }

  Encoded run_encoder(const Ports& ports, Random* learning, Stream* stream, const BatchShare& share,
                      bool wants_commitments) {
    const Value& input = ports.in("audio");
    const Tensor audio = audio_input(input, settings_.seanet.channels, settings_.sample_rate);
    const std::vector<std::int64_t> lengths =
        input.is_audio() && stream == nullptr ? input.audio().lengths : std::vector<std::int64_t>();
    const std::int64_t stages = stages_for(ports.in("bandwidth"));
    const std::optional<Segments>& segments = settings_.segments;
    const bool in_windows = stream != nullptr && !segments;
    std::vector<Tensor> pieces = {audio};
    if (segments)
      pieces = stream != nullptr ? segments->split(audio, *stream) : segments->split(audio);
    Encoded encoded;
    for (Tensor& piece : pieces) {
      if (!settings_.normalize) continue;
      const std::int64_t offset = segments ? std::ssize(encoded.scales) * segments->stride : 0;
      encoded.scales.push_back(in_windows ? given_level(ports)
                                          : audio_level(piece, lengths, offset));
      piece = piece / encoded.scales.back().unsqueeze(-1);
    }
    encoded.latents = run(encoder_, pieces, stream);
    if (in_windows && !encoded.latents[0].defined()) return {};
    if (!quantizes()) return encoded;
    if (segments && !audio.is_cpu() && !wants_commitments) {
      quantize_together(encoded, stages);
      return encoded;
    }
    for (const Tensor& latent : encoded.latents) {
      const Quantized quantized = quantizer_.quantize(
          latent, stages, learning, segments ? Lengths() : frames_of(input), share);
      encoded.quantized.push_back(quantized.latent);
      encoded.codes.push_back(quantized.codes);
      encoded.commitments.push_back(quantized.commitment);
    }
    return encoded;
  }

  /// All segments in the launches of one.
  void quantize_together(Encoded& encoded, std::int64_t stages) {
    if (encoded.latents.empty()) return;
    std::vector<std::int64_t> frames;
    for (const Tensor& latent : encoded.latents) frames.push_back(latent.size(-1));
    const Quantized all = quantizer_.quantize(at::cat(encoded.latents, -1), stages);
    encoded.quantized = all.latent.split_with_sizes(frames, -1);
    encoded.codes = all.codes.split_with_sizes(frames, -1);
  }

  [[nodiscard]] std::vector<Tensor> run(const Sequential& network,
                                        const std::vector<Tensor>& inputs, Stream* stream) const {
    if (settings_.segments) return run_on_segments(network, inputs);
    return {network(inputs.front(), {.stream = stream})};
  }

  static Tensor given_level(const Ports& ports) {
    if (ports.in("level").absent())
      throw InputError(
          "a model that normalizes needs the whole file's 'level' to code it in pieces");
    return ports.in("level").tensor().reshape({-1, 1}) + least_level;
  }

  /// Undefined if a stream has nothing to give yet.
  [[nodiscard]] Tensor run_decoder(const std::vector<Tensor>& latents,
                                   const std::vector<Tensor>& scales, Stream* stream) const {
    const std::optional<Segments>& segments = settings_.segments;
    std::vector<Tensor> pieces = run(decoder_, latents, stream);
    if (!pieces[0].defined()) return {};
    for (std::size_t index = 0; index < scales.size(); ++index)
      pieces[index] = pieces[index] * scales[index].reshape({-1, 1, 1});
    if (!segments) return pieces[0];
    return stream != nullptr ? segments->join(pieces, *stream) : segments->join(pieces);
  }

  [[nodiscard]] std::int64_t stages_for(const Value& bandwidth) const {
    const std::int64_t codebooks = settings_.quantizer.codebooks;
    if (bandwidth.absent()) return codebooks;
    if (!quantizes()) {
      throw InputError(
          "a model with quantize = false has no codes, and so no bandwidth to ask for or to score");
    }
    const std::int64_t stages = settings_.codebooks_within(bandwidth.number());
    const auto is_asked = [&](double own) { return std::abs(own / bandwidth.number() - 1) < 1e-6; };
    // Weights from elsewhere may list a bandwidth that their codebooks do not quite give.
    if (std::ranges::any_of(settings_.bandwidths, is_asked))
      return std::clamp<std::int64_t>(stages, 1, codebooks);
    if (stages < 1 || stages > codebooks) {
      throw InputError(fmt::format(
          "the model gives {:g} to {:g} kbps, not {:g}; ask for a bandwidth in that range, or "
          "change the model's 'bandwidths'",
          settings_.kbps_per_codebook(),
          settings_.kbps_per_codebook() * static_cast<double>(codebooks), bandwidth.number()));
    }
    return stages;
  }

  [[nodiscard]] std::vector<Tensor> latents_to_decode(const Ports& ports) const {
    if (ports.in("codes").absent()) {
      const Value& latent = ports.in("latent");
      if (latent.absent())
        throw InputError("'decode' takes either 'codes' or 'latent'; wire one of them");
      return latent.is_tensor() && settings_.segments
                 ? settings_.segments->split_frames(latent.tensor(), settings_.hop())
                 : latent.tensors();
    }
    std::vector<Tensor> latents;
    for (const Tensor& codes : ports.in("codes").tensors()) {
      check_codes(codes);
      latents.push_back(quantizer_.decode(codes.to(at::kLong)));
    }
    return latents;
  }

  void check_codes(const Tensor& codes) const {
    const QuantizerSettings& quantizer = settings_.quantizer;
    if (codes.dim() != 3 || codes.numel() == 0 || codes.is_floating_point() ||
        codes.size(1) > quantizer.codebooks) {
      throw InputError(fmt::format(
          "codes must be whole numbers [batch, codebooks, frames] for at most {} codebooks, but "
          "got {}; wire the codes from this model's 'encode'",
          quantizer.codebooks, Value(codes).describe()));
    }
    const auto lowest = codes.min().item<std::int64_t>();
    const auto highest = codes.max().item<std::int64_t>();
    if (lowest < 0 || highest >= quantizer.codebook.size) {
      throw InputError(fmt::format(
          "the codes span {} to {}, but the model's span 0 to {}; use the model that made them",
          lowest, highest, quantizer.codebook.size - 1));
    }
  }

  [[nodiscard]] Lengths frames_of(const Value& audio) const {
    return audio.lengths().windowed(1, settings_.hop(), 0);
  }

  [[nodiscard]] bool quantizes() const { return settings_.quantizer.codebooks > 0; }

  [[nodiscard]] Value by_segment(const std::vector<Tensor>& tensors) const {
    if (tensors.empty()) return {};
    return settings_.segments ? Value(tensors) : Value(tensors.front());
  }

  EncodecSettings settings_;
  Sequential encoder_;
  ResidualQuantizer quantizer_;
  Sequential decoder_;
};

const Register<Encodec> encodec_type;

}  // namespace
}  // namespace flowrun
