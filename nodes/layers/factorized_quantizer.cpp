#include "nodes/layers/factorized_quantizer.h"

#include <ATen/ATen.h>

#include "nodes/layers/full_precision.h"

namespace flowrun {
namespace {

Tensor unit_rows(const Tensor& rows) {
  const Tensor plain = rows.detach();
  return plain / at::linalg_vector_norm(plain, 2, {-1}, /*keepdim=*/true).clamp_min(1e-12);
}

}  // namespace

FactorizedQuantizer::FactorizedQuantizer(const Scope& scope, const Settings& settings)
    : settings_(settings) {
  const ConvWeightSettings weights{.weight_norm = true, .zero_bias = true};
  while (std::ssize(stages_) < settings.codebooks) {
    const Scope place = scope / "quantizers" / std::ssize(stages_);
    stages_.push_back(
        {Conv1d(place / "in_proj",
                {.in = settings.width, .out = settings.codebook_width, .weights = weights}),
         Conv1d(place / "out_proj",
                {.in = settings.codebook_width, .out = settings.width, .weights = weights}),
         Embedding(place / "codebook", settings.codebook_size, settings.codebook_width)});
  }
}

Quantized FactorizedQuantizer::quantize(const Value& latent, std::int64_t stages,
                                        const Tensor& counts) const {
  const FullPrecision full_precision;
  Tensor residual = latent.tensor().to(at::kFloat).transpose(1, 2);
  Tensor sum;
  std::vector<Tensor> codes;
  std::vector<Tensor> errors;
  for (const auto& [narrow, widen, codebook] : std::span(stages_).first(stages)) {
    const Tensor projected = narrow.over_frames(residual);
    const Tensor nearest =
        nearest_center(unit_rows(projected).flatten(0, 1), unit_rows(codebook.table()));
    const Tensor entries = codebook(nearest).view_as(projected);
    Tensor error = settings_.commitment_weight * (projected - entries.detach()).square() +
                   settings_.codebook_weight * (projected.detach() - entries).square();
    Tensor share = widen.over_frames(entries.detach() + (projected - projected.detach()));
    residual = residual - share;
    if (counts.defined()) {
      const Tensor is_used = (counts > std::ssize(codes)).view({-1, 1, 1});
      share = share * is_used;
      error = error * is_used;
    }
    sum = sum.defined() ? sum + share : share;
    codes.push_back(nearest.view({residual.size(0), -1}));
    errors.push_back(error);
  }
  return {.latent = sum.transpose(1, 2),
          .codes = at::stack(codes, 1),
          .commitment = latent.lengths().mean(at::stack(errors).sum(0).transpose(1, 2))};
}

Tensor FactorizedQuantizer::decode(const Tensor& codes) const {
  const FullPrecision full_precision;
  Tensor sum;
  for (std::int64_t stage = 0; stage < codes.size(1); ++stage) {
    const Stage& own = stages_.at(stage);
    const Tensor share = own.widen.over_frames(own.codebook(codes.select(1, stage)));
    sum = sum.defined() ? sum + share : share;
  }
  return sum.transpose(1, 2);
}

OnnxValue FactorizedQuantizer::encode(const OnnxValue& latent, std::int64_t stages) const {
  OnnxValue residual = latent;
  std::vector<OnnxValue> codes;
  for (const auto& [narrow, widen, codebook] : std::span(stages_).first(stages)) {
    // The frame's own length does not change which cosine is the largest.
    codes.push_back(narrow.to_onnx(residual)
                        .permute({0, 2, 1})
                        .op("MatMul", {unit_rows(codebook.table()).t()})
                        .op("ArgMax", {}, {{"axis", -1}, {"keepdims", 0}}));
    if (std::ssize(codes) == stages) break;
    const OnnxValue entries =
        latent.graph().constant(codebook.table()).op("Gather", {codes.back()});
    residual = residual.op("Sub", {widen.to_onnx(entries.permute({0, 2, 1}))});
  }
  return stack_codes(codes);
}

OnnxValue FactorizedQuantizer::decode(const OnnxValue& codes) const {
  // A last column of ones brings in each stage's bias.
  std::vector<Tensor> tables;
  std::vector<Tensor> matrices;
  for (const Stage& stage : stages_) {
    const ConvWeights& widen = stage.widen.weights();
    tables.push_back(at::constant_pad_nd(stage.codebook.table(), {0, 1}, 1));
    matrices.push_back(at::cat({widen.weight().flatten(1).t(), widen.bias().unsqueeze(0)}));
  }
  const OnnxValue matrix = codes.graph()
                               .constant(at::stack(matrices))
                               .op("Slice", {onnx_integers({0}), codes.size(1)})
                               .reshape({-1, settings_.width});
  return look_up_codes(codes, at::stack(tables))
      .reshape({0, 0, -1})
      .op("MatMul", {matrix})
      .permute({0, 2, 1});
}

}  // namespace flowrun
