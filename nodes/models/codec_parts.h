#pragma once

#include "core/spec.h"
#include "runtime/codec.h"
#include "runtime/layer.h"

// What the built-in codecs and vocoders share.
namespace flowrun {

/// The contract's methods, of which `encode` and `decode` take a file piece by piece.
std::vector<MethodSpec> streaming_codec_methods();

inline constexpr std::size_t most_ratios = 8;

/// Checks `ratios` against the option that has the width which each of them doubles. False when the
/// sizes are too wrong to derive others from.
bool check_ratios(const Options& options, const std::string& width,
                  const ReportError& report_error);

/// Throws InputError unless a model with that many codebooks of that size can have made them.
void check_codes(const Tensor& codes, std::int64_t codebooks, std::int64_t codebook_size);

/// Absent if it has no frames, as at the end of a stream.
Value unless_empty(const Value& value);

/// Cuts decoded audio to `length`, if that is wired. In a stream it is the whole file's, or 0 while
/// a pipe has not told it. Zeros stand in for up to `slack` missing samples at the end.
Tensor cut_to_length(const Tensor& audio, const Value& length, Stream* stream,
                     std::int64_t slack = 0);

/// The end of a decoder. It gives float32 at any precision.
class Tanh : public Layer {
 public:
  Tanh() { declare(Timing()); }

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override {
    return input.op("Tanh");
  }

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& /*call*/) const override {
    return input.with(input.tensor().to(at::kFloat).tanh());
  }
};

/// The signatures of the graphs that all codecs and vocoders export.
OnnxValue onnx_audio_input(OnnxGraph& graph, std::int64_t channels);
OnnxValue onnx_codes_input(OnnxGraph& graph);
void onnx_audio_output(const OnnxValue& audio, std::int64_t channels);
void onnx_codes_output(const OnnxValue& codes, std::int64_t codebooks);

}  // namespace flowrun
