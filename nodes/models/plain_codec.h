#pragma once

#include "nodes/layers/residual_quantizer.h"
#include "nodes/models/codec_parts.h"

namespace flowrun {

/// A codec that is an encoder, a quantizer and a decoder in a row, and takes any level as it comes.
/// A subclass builds the two networks and supplies the quantizer.
class PlainCodec : public Model {
 public:
  /// Adds the methods and facts to a declaration whose options include `sample_rate`, `channels`,
  /// `codebooks` and `codebook_size`.
  using FactsOf = CodecFacts (*)(const Options&);
  static ModelSpec completed(ModelSpec spec, FactsOf facts_of);
  /// The facts that those options give.
  static CodecFacts facts_with(const Options& options, std::int64_t hop, std::int64_t latent);

  void call(MethodCall& call) final;
  [[nodiscard]] PaddingUse padding_use(const MethodCall& call) const final;
  [[nodiscard]] std::optional<Timing> timing(std::string_view method) const final;
  [[nodiscard]] std::map<std::string, std::string> onnx_files(double bandwidth) final;

 protected:
  explicit PlainCodec(const CodecFacts& facts) : facts_(facts) {}

  /// Without `stages`, it uses all codebooks or, in training, as many as it draws.
  virtual Quantized quantize(const Value& latent, std::optional<std::int64_t> stages,
                             MethodCall& call) = 0;
  [[nodiscard]] virtual Tensor look_up(const Tensor& codes) const = 0;
  [[nodiscard]] virtual OnnxValue quantize(const OnnxValue& latent, std::int64_t stages) const = 0;
  [[nodiscard]] virtual OnnxValue look_up(const OnnxValue& codes) const = 0;

  [[nodiscard]] const CodecFacts& facts() const { return facts_; }
  /// Gives a frame for each hop that the audio begins.
  Sequential& encoder() { return encoder_; }
  /// May end a few samples short of the last hop.
  Sequential& decoder() { return decoder_; }

 private:
  void forward(MethodCall& call);
  void encode(MethodCall& call);
  void decode(MethodCall& call) const;
  [[nodiscard]] Value latent_of(const MethodCall& call) const;
  [[nodiscard]] std::optional<std::int64_t> stages_for(const Value& bandwidth) const;

  CodecFacts facts_;
  Sequential encoder_;
  Sequential decoder_;
};

}  // namespace flowrun
