#include "nodes/models/encodec/onnx_files.h"

#include <ATen/ATen.h>

#include "nodes/models/codec_parts.h"

namespace flowrun {
namespace {

/// Without it, the level is that which codes without a scale get elsewhere.
OnnxValue scale_input(OnnxGraph& graph) {
  return graph.input("scale", at::kFloat, {"scales", 1}, at::full({1, 1}, 0.1)).reshape({-1, 1, 1});
}

std::string encoder_file(const EncodecParts& model, std::int64_t stages, bool keeps_state) {
  OnnxGraph graph(keeps_state);
  OnnxValue audio = onnx_audio_input(graph, model.settings->seanet.channels);
  std::optional<OnnxValue> scale;
  if (model.settings->normalize && keeps_state) {
    audio = audio.op("Div", {scale_input(graph)});
  } else if (model.settings->normalize) {
    const OnnxValue mono = audio.op("ReduceMean", {onnx_integers({1})});
    const OnnxValue level =
        mono.op("Mul", {mono}).op("ReduceMean", {onnx_integers({2})}).op("Sqrt").op("Add", {1e-8});
    scale = level.reshape({-1, 1});
    audio = audio.op("Div", {level});
  }
  onnx_codes_output(model.quantizer->encode(model.encoder->to_onnx(audio), stages), stages);
  if (scale) graph.output("scale", *scale, at::kFloat, {"batch", 1});
  return graph.finish();
}

std::string decoder_file(const EncodecParts& model, bool keeps_state) {
  OnnxGraph graph(keeps_state);
  OnnxValue audio = model.decoder->to_onnx(model.quantizer->decode(onnx_codes_input(graph)));
  if (model.settings->normalize) audio = audio.op("Mul", {scale_input(graph)});
  onnx_audio_output(audio, model.settings->seanet.channels);
  return graph.finish();
}

}  // namespace

std::map<std::string, std::string> encodec_onnx_files(const EncodecParts& model,
                                                      std::int64_t stages) {
  std::map<std::string, std::string> files = {{"encoder.onnx", encoder_file(model, stages, false)},
                                              {"decoder.onnx", decoder_file(model, false)}};
  if (!model.settings->segments &&
      model.encoder->timing().lookahead() + model.decoder->timing().lookahead() == 0) {
    files["encoder_stream.onnx"] = encoder_file(model, stages, true);
    files["decoder_stream.onnx"] = decoder_file(model, true);
  }
  return files;
}

}  // namespace flowrun
