#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>
#include <vector>

#include "nodes/layers/residual_quantizer.h"
#include "nodes/models/audio_input.h"
#include "nodes/models/encodec/seanet.h"
#include "nodes/models/encodec/settings.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

/// The RMS of the mean of the channels, [batch, 1]; never zero.
Tensor audio_level(const Tensor& audio) {
  constexpr double least = 1e-8;
  const Tensor power = audio.mean(1).square().mean(1, /*keepdim=*/true);
  // The clamp keeps the root's gradient finite on silence.
  return power.clamp_min(1e-36).sqrt() + least;
}

class Encodec : public Model {
 public:
  static ModelSpec spec() { return encodec_spec(); }

  Encodec(const Options& options, const Random& random)
      : settings_(options),
        encoder_(seanet_encoder(Scope(*this, random) / "encoder", settings_.seanet)),
        quantizer_(Scope(*this, random) / "quantizer" / "vq", settings_.quantizer),
        decoder_(seanet_decoder(Scope(*this, random) / "decoder", settings_.seanet)) {}

  void call(MethodCall& call) override {
    if (call.method == "encode") {
      encode(call.ports);
    } else if (call.method == "decode") {
      decode(call.ports);
    } else {
      forward(call.ports, call.training ? &call.random : nullptr);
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

  void forward(Ports& ports, Random* learning) {
    const Encoded encoded = run_encoder(ports, learning);
    const Value& input = ports.in("audio");
    const Tensor audio =
        run_decoder(quantizes() ? encoded.quantized : encoded.latents, encoded.scales);
    ports.out("audio", input.with(audio.narrow(-1, 0, input.tensor().size(-1))));
    if (!quantizes()) {
      ports.out("commitment", at::zeros({}, audio.options()));
      return;
    }
    const CodeSpread spread =
        code_spread(at::cat(encoded.codes, -1), settings_.quantizer.codebook.size);
    ports.out("commitment", at::stack(encoded.commitments).sum());
    ports.out("codes", by_segment(encoded.codes));
    ports.out("usage", spread.usage);
    ports.out("perplexity", spread.perplexity);
  }

  void encode(Ports& ports) {
    const Encoded encoded = run_encoder(ports, nullptr);
    ports.out("codes", by_segment(encoded.codes));
    ports.out("scale", by_segment(encoded.scales));
    ports.out("length", ports.in("audio").tensor().size(-1));
    ports.out("latent", by_segment(encoded.latents));
  }

  void decode(Ports& ports) const {
    const std::vector<Tensor> latents = latents_to_decode(ports);
    const Value& scale = ports.in("scale");
    const std::vector<Tensor> scales = scale.absent() ? std::vector<Tensor>() : scale.tensors();
    if (latents.empty() || (latents.size() > 1 && !settings_.segments) ||
        (!scale.absent() && scales.size() != latents.size())) {
      throw InputError(fmt::format(
          "cannot decode {} segments with {} scales; wire the outputs of this model's 'encode'",
          latents.size(), scales.size()));
    }
    Tensor audio = run_decoder(latents, scales);
    if (const Value& length = ports.in("length"); !length.absent()) {
      if (length.integer() < 1 || length.integer() > audio.size(-1)) {
        throw InputError(fmt::format(
            "the length is {}, but the codes hold 1 to {} samples; wire the length from 'encode'",
            length.integer(), audio.size(-1)));
      }
      audio = audio.narrow(-1, 0, length.integer());
    }
    ports.out("audio", Value(audio, {.rate = settings_.sample_rate}));
  }

  Encoded run_encoder(const Ports& ports, Random* learning) {
    const Tensor audio =
        audio_input(ports.in("audio"), settings_.seanet.channels, settings_.sample_rate);
    const std::int64_t stages = stages_for(ports.in("bandwidth"));
    Encoded encoded;
    for (Tensor piece :
         settings_.segments ? settings_.segments->split(audio) : std::vector{audio}) {
      if (settings_.normalize) {
        encoded.scales.push_back(audio_level(piece));
        piece = piece / encoded.scales.back().unsqueeze(-1);
      }
      encoded.latents.push_back(run_layers(encoder_, piece));
      if (!quantizes()) continue;
      const Quantized quantized = quantizer_.quantize(encoded.latents.back(), stages, learning);
      encoded.quantized.push_back(quantized.latent);
      encoded.codes.push_back(quantized.codes);
      encoded.commitments.push_back(quantized.commitment);
    }
    return encoded;
  }

  [[nodiscard]] Tensor run_decoder(const std::vector<Tensor>& latents,
                                   const std::vector<Tensor>& scales) const {
    std::vector<Tensor> pieces;
    for (std::size_t index = 0; index < latents.size(); ++index) {
      const Tensor piece = run_layers(decoder_, latents[index]);
      pieces.push_back(scales.empty() ? piece : piece * scales[index].reshape({-1, 1, 1}));
    }
    return settings_.segments ? settings_.segments->join(pieces) : pieces.front();
  }

  [[nodiscard]] std::int64_t stages_for(const Value& bandwidth) const {
    const std::int64_t codebooks = settings_.quantizer.codebooks;
    if (bandwidth.absent()) return codebooks;
    if (!quantizes()) {
      throw InputError("a model with quantize = false has no bandwidth; remove that input");
    }
    const std::int64_t stages = settings_.codebooks_within(bandwidth.number());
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
    if (ports.in("codes").absent() == ports.in("latent").absent()) {
      throw InputError("'decode' takes either 'codes' or 'latent'; wire exactly one of them");
    }
    if (ports.in("codes").absent()) return ports.in("latent").tensors();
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

  [[nodiscard]] bool quantizes() const { return settings_.quantizer.codebooks > 0; }

  [[nodiscard]] Value by_segment(const std::vector<Tensor>& tensors) const {
    if (tensors.empty()) return {};
    return settings_.segments ? Value(tensors) : Value(tensors.front());
  }

  EncodecSettings settings_;
  SeanetLayers encoder_;
  ResidualQuantizer quantizer_;
  SeanetLayers decoder_;
};

const Register<Encodec> encodec_type;

}  // namespace
}  // namespace flowrun
