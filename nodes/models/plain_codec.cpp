#include "nodes/models/plain_codec.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>
#include <set>

#include "core/diagnostic.h"
#include "nodes/models/audio_input.h"

namespace flowrun {
namespace {

double kbps_per_codebook(const CodecFacts& codec) {
  return std::log2(codec.codebook_size) * static_cast<double>(codec.sample_rate) /
         static_cast<double>(1000 * codec.hop);
}

/// For a quarter, half and all of the codebooks, to four digits.
Literal::List usual_bandwidths(const CodecFacts& codec) {
  Literal::List bandwidths;
  for (const std::int64_t count :
       std::set{codec.codebooks / 4, codec.codebooks / 2, codec.codebooks}) {
    if (count > 0)
      bandwidths.emplace_back(
          std::stod(fmt::format("{:.4g}", static_cast<double>(count) * kbps_per_codebook(codec))));
  }
  return bandwidths;
}

}  // namespace

ModelSpec PlainCodec::completed(ModelSpec spec, FactsOf facts_of) {
  spec.methods = streaming_codec_methods();
  spec.audio_needs = [facts_of](const Options& options) {
    const CodecFacts codec = facts_of(options);
    return AudioNeeds{codec.sample_rate, codec.channels, codec.hop};
  };
  spec.facts = [facts_of](const Options& options) -> Literal {
    const CodecFacts codec = facts_of(options);
    return Literal::Table{{"sample_rate", codec.sample_rate},
                          {"channels", codec.channels},
                          {"hop", codec.hop},
                          {"latent", codec.latent},
                          {"codebook_size", codec.codebook_size},
                          {"codebooks", codec.codebooks},
                          {"bandwidths", usual_bandwidths(codec)}};
  };
  return spec;
}

CodecFacts PlainCodec::facts_with(const Options& options, std::int64_t hop, std::int64_t latent) {
  return {options.integer("sample_rate"),   options.integer("channels"),  hop,
          options.integer("codebook_size"), options.integer("codebooks"), latent};
}

PaddingUse PlainCodec::padding_use(const MethodCall& call) const {
  return call.method == "decode" ? PaddingUse::apart : PaddingUse::masked;
}

std::optional<Timing> PlainCodec::timing(std::string_view method) const {
  if (method == "decode") return decoder_.timing();
  return method == "encode" ? encoder_.timing() : encoder_.timing().then(decoder_.timing());
}

void PlainCodec::call(MethodCall& call) {
  if (call.method == "encode") {
    encode(call);
  } else if (call.method == "decode") {
    decode(call);
  } else {
    forward(call);
  }
}

Value PlainCodec::latent_of(const MethodCall& call) const {
  const Value& input = call.ports.in("audio");
  const Tensor audio = audio_input(input, facts_.channels, facts_.sample_rate, call.stream);
  return encoder_.apply(Value(audio).with_lengths(input.lengths()), call);
}

void PlainCodec::forward(MethodCall& call) {
  const Value& input = call.ports.in("audio");
  const Value latent = latent_of(call);
  const Quantized quantized = quantize(latent, stages_for(call.ports.in("bandwidth")), call);
  const Value decoded =
      decoder_.apply(latent.with(latent.lengths().filled(quantized.latent)), call);
  call.ports.out("audio", input.with(cut_to_length(decoded.tensor(), input.tensor().size(-1),
                                                   nullptr, facts_.hop)));
  const CodeSpread spread = code_spread(Value(quantized.codes).with_lengths(latent.lengths()),
                                        facts_.codebook_size, call.share);
  call.ports.out("commitment", quantized.commitment);
  call.ports.out("codes", quantized.codes);
  call.ports.out("usage", spread.usage);
  call.ports.out("perplexity", spread.perplexity);
}

void PlainCodec::encode(MethodCall& call) {
  const Value latent = latent_of(call);
  if (unless_empty(latent).absent()) return;
  MethodCall unlearning = call;
  unlearning.training = false;
  const Quantized quantized = quantize(latent, stages_for(call.ports.in("bandwidth")), unlearning);
  call.ports.out("codes", quantized.codes);
  if (call.stream == nullptr) call.ports.out("length", call.ports.in("audio").tensor().size(-1));
  call.ports.out("latent", latent);
  call.ports.out("embedding", quantized.latent);
}

void PlainCodec::decode(MethodCall& call) const {
  const Value codes = unless_empty(call.ports.in("codes"));
  Value latent = call.ports.in("latent");
  if (!codes.absent()) {
    check_codes(codes.tensor(), facts_.codebooks, facts_.codebook_size);
    latent = look_up(codes.tensor().to(at::kLong));
  }
  if (latent.absent() && call.stream == nullptr)
    throw InputError("'decode' takes either 'codes' or 'latent'; wire one of them");
  const Value audio = decoder_.apply(latent, call);
  if (audio.absent()) return;
  call.ports.out("audio",
                 {cut_to_length(audio.tensor(), call.ports.in("length"), call.stream, facts_.hop),
                  {.rate = facts_.sample_rate}});
}

std::optional<std::int64_t> PlainCodec::stages_for(const Value& bandwidth) const {
  if (bandwidth.absent() || bandwidth.number() == 0) return {};
  const double each = kbps_per_codebook(facts_);
  // Papers round their bit rates to three digits.
  const double count = std::floor((bandwidth.number() / each * 1.005) + 1e-9);
  if (count >= 1 && bandwidth.number() < each * static_cast<double>(facts_.codebooks + 1))
    return std::min(static_cast<std::int64_t>(count), facts_.codebooks);
  throw InputError(fmt::format(
      "the model gives {:.4g} to {:.4g} kbps, not {:g}; ask for a bandwidth in that range", each,
      each * static_cast<double>(facts_.codebooks), bandwidth.number()));
}

std::map<std::string, std::string> PlainCodec::onnx_files(double bandwidth) {
  const std::int64_t stages = stages_for(bandwidth).value_or(facts_.codebooks);
  OnnxGraph encoder;
  onnx_codes_output(quantize(encoder_.to_onnx(onnx_audio_input(encoder, facts_.channels)), stages),
                    stages);
  OnnxGraph decoder;
  const OnnxValue audio = decoder_.to_onnx(look_up(onnx_codes_input(decoder)));
  onnx_audio_output(audio.pad(2, onnx_integers({0}), audio.missing_to_multiple(2, facts_.hop)),
                    facts_.channels);
  return {{"encoder.onnx", encoder.finish()}, {"decoder.onnx", decoder.finish()}};
}

}  // namespace flowrun
