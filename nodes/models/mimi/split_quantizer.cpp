#include "nodes/models/mimi/split_quantizer.h"

#include <ATen/ATen.h>

#include "nodes/layers/full_precision.h"

namespace flowrun::mimi {

SplitQuantizer::Branch::Branch(const Scope& scope, std::int64_t width,
                               const QuantizerSettings& settings, std::int64_t codebooks)
    : narrow(scope / "input_proj",
             {.in = width, .out = settings.codebook.width, .weights = {.bias = false}}),
      quantizer(scope, {codebooks, settings.codebook}),
      widen(scope / "output_proj",
            {.in = settings.codebook.width, .out = width, .weights = {.bias = false}}) {}

Quantized SplitQuantizer::Branch::quantize(const Value& latent, const Request& request,
                                           const LayerCall& call) {
  const Tensor projected = narrow(latent.tensor().to(at::kFloat));
  Quantized result =
      quantizer.quantize(projected, request.stages, request.learns ? call.random : nullptr,
                         latent.lengths(), *call.share);
  if (request.bypass > 0) {
    const Tensor passes =
        call.random->uniform({projected.size(0), 1, 1}, 0, 1, projected.device()) < request.bypass;
    result.latent = at::where(passes, projected, result.latent);
  }
  result.latent = widen(result.latent);
  return result;
}

SplitQuantizer::SplitQuantizer(const Scope& scope, std::int64_t width,
                               const QuantizerSettings& settings)
    : semantic_(scope / "semantic_residual_vector_quantizer", width, settings, 1),
      acoustic_(scope / "acoustic_residual_vector_quantizer", width, settings,
                settings.codebooks - 1) {}

SplitQuantizer::Result SplitQuantizer::quantize(const Value& latent, const Request& request,
                                                const LayerCall& call) {
  const FullPrecision full_precision;
  const Quantized first = semantic_.quantize(latent, {1, request.learns, request.bypass}, call);
  if (request.stages == 1) return {first, first.latent};
  const Quantized rest =
      acoustic_.quantize(latent, {request.stages - 1, request.learns, request.bypass}, call);
  return {{.latent = first.latent + rest.latent,
           .codes = at::cat({first.codes, rest.codes}, 1),
           .commitment = at::lerp(rest.commitment, first.commitment,
                                  1.0 / static_cast<double>(request.stages))},
          first.latent};
}

Tensor SplitQuantizer::decode(const Tensor& codes) const {
  const FullPrecision full_precision;
  Tensor first = semantic_.widen(semantic_.quantizer.decode(codes.slice(1, 0, 1)));
  return codes.size(1) == 1
             ? first
             : acoustic_.widen.plus(acoustic_.quantizer.decode(codes.slice(1, 1)), first);
}

OnnxValue SplitQuantizer::encode(const OnnxValue& latent, std::int64_t stages) const {
  OnnxValue first = semantic_.quantizer.encode(semantic_.narrow.to_onnx(latent), 1);
  if (stages == 1) return first;
  return first.op("Concat",
                  {acoustic_.quantizer.encode(acoustic_.narrow.to_onnx(latent), stages - 1)},
                  {{"axis", 1}});
}

OnnxValue SplitQuantizer::decode(const OnnxValue& codes) const {
  const OnnxValue entries =
      look_up_codes(codes, at::cat({semantic_.quantizer.tables(), acoustic_.quantizer.tables()}));
  const auto through = [](const Branch& branch, const OnnxValue& own) {
    return branch.widen.to_onnx(
        own.op("ReduceSum", {onnx_integers({2})}, {{"keepdims", 0}}).permute({0, 2, 1}));
  };
  // A row of zeros keeps the second sum from being empty.
  const OnnxValue acoustic = entries.pad(2, onnx_integers({0}), onnx_integers({1})).slice(2, 1);
  return through(semantic_, entries.slice(2, 0, 1)).op("Add", {through(acoustic_, acoustic)});
}

}  // namespace flowrun::mimi
