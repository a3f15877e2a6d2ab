#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "nodes/layers/residual_quantizer.h"
#include "nodes/models/audio_input.h"
#include "nodes/models/codec_parts.h"
#include "nodes/models/encodec/onnx_files.h"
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
        encoder_(settings_.encoder(Scope(*this, random) / "encoder")),
        quantizer_(Scope(*this, random) / "quantizer" / "vq", settings_.quantizer),
        decoder_(settings_.decoder(Scope(*this, random) / "decoder")) {}

  /// Codebooks learn from all items at once, and in a causal model padding reaches no further back
  /// than an item's last frame. The encoder alone gives each item its own end.
  [[nodiscard]] PaddingUse padding_use(const MethodCall& call) const override {
    const bool is_local =
        !settings_.segments && settings_.seanet.norm != SeanetSettings::Norm::time_group;
    const bool masks = call.training ? settings_.seanet.causal && call.method == "forward"
                                     : call.method == "encode";
    return is_local && masks ? PaddingUse::masked : Model::padding_use(call);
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

  [[nodiscard]] std::map<std::string, std::string> onnx_files(double bandwidth) override {
    if (!quantizes()) throw InputError("a model with quantize = false has no codes to export");
    const std::int64_t stages = stages_for(bandwidth > 0 ? bandwidth : Value());
    return encodec_onnx_files({&settings_, &encoder_, &quantizer_, &decoder_}, stages);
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
    const Value& level = ports.in("level");
    if (stream != nullptr && settings_.normalize && !settings_.segments && !level.absent() &&
        level.number() < 0) {
      encode_at_end(ports, *stream);
      return;
    }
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

  /// A pipe does not tell its level, so all of it is gathered first.
  void encode_at_end(Ports& ports, Stream& stream) {
    stream.memory[fmt::format("{:012}", stream.memory.size())] = ports.in("audio").tensor();
    if (!stream.ends) return;
    std::vector<Tensor> pieces;
    for (const auto& [number, piece] : stream.memory) pieces.push_back(piece);
    Ports whole({{"audio", at::cat(pieces, -1)}, {"bandwidth", ports.in("bandwidth")}},
                ports.output_names());
    encode(whole, nullptr);
    ports.outputs() = whole.outputs();
  }

  void decode(Ports& ports, Stream* stream) const {
    // The encoder may have had nothing to give for this piece.
    const bool is_empty = stream != nullptr && unless_empty(ports.in("codes")).absent() &&
                          ports.in("latent").absent();
    if (is_empty && (!stream->ends || settings_.segments)) return;
    const std::vector<Tensor> latents =
        is_empty ? std::vector<Tensor>(1) : latents_to_decode(ports);
    const Value& scale = ports.in("scale");
    const std::vector<Tensor> scales = scale.absent() ? std::vector<Tensor>() : scale.tensors();
    if (latents.empty() || (latents.size() > 1 && !settings_.segments) ||
        (!scale.absent() && scales.size() != latents.size())) {
      throw InputError(fmt::format(
          "cannot decode {} segments with {} scales; wire the outputs of this model's 'encode'",
          latents.size(), scales.size()));
    }
    const Tensor audio = run_decoder(latents, scales, stream);
    if (audio.defined())
      ports.out("audio", {cut_to_length(audio, ports.in("length"), stream),
                          {.rate = settings_.sample_rate}});
  }

  Encoded run_encoder(const Ports& ports, Random* learning, Stream* stream, const BatchShare& share,
                      bool wants_commitments) {
    const Value& input = ports.in("audio");
    const Tensor audio =
        audio_input(input, settings_.seanet.channels, settings_.sample_rate, stream);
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
    encoded.latents =
        input.padded() && !wants_commitments && !segments
            ? std::vector{encoder_.apply(Value(pieces[0]).with_lengths(input.lengths()), {})
                              .tensor()}
            : run(encoder_, pieces, stream);
    if (in_windows && (!encoded.latents[0].defined() || encoded.latents[0].numel() == 0)) return {};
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
      check_codes(codes, settings_.quantizer.codebooks, settings_.quantizer.codebook.size);
      latents.push_back(quantizer_.decode(codes.to(at::kLong)));
    }
    return latents;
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
