#include "nodes/layers/residual_quantizer.h"

#include <ATen/ATen.h>

#include "runtime/batch_share.h"

namespace flowrun {
namespace {

/// Each row's mean over the stages of its squared errors `left`, [stages, rows, width]. An error is
/// the row less a constant, so the mean error of the `taped` first stages carries their whole
/// gradient.
Tensor squared_errors(const Tensor& rows, const Tensor& left, std::int64_t taped) {
  Tensor squares = left.square().mean(0);
  if (!rows.requires_grad()) return squares;
  const Tensor carrier = (left.slice(0, 0, taped).mean(0) + (rows - rows.detach())).square();
  return squares.add(carrier - carrier.detach(),
                     /*alpha=*/static_cast<double>(taped) / static_cast<double>(left.size(0)));
}

/// [batch * frames, n] to [batch, n, frames].
Tensor rows_to_frames(const Tensor& rows, std::int64_t batch) {
  return rows.unflatten(0, {batch, -1}).transpose(1, 2);
}

}  // namespace

ResidualQuantizer::ResidualQuantizer(const Scope& scope, const QuantizerSettings& settings)
    : settings_(settings) {
  for (std::int64_t stage = 0; stage < settings.codebooks; ++stage) {
    codebooks_.emplace_back(scope / "layers" / stage / "_codebook", settings.codebook);
  }
}

Quantized ResidualQuantizer::quantize(const Tensor& latent, std::int64_t stages, Random* learning,
                                      const Lengths& frames, const BatchShare& share) {
  const Tensor rows = latent.to(at::kFloat).transpose(1, 2).flatten(0, 1).contiguous();
  const ValidRows valid(latent, learning != nullptr ? frames : Lengths(), share);
  if (valid.places.defined() && valid.count(rows) == 0) learning = nullptr;
  // What each stage gets, and last what all of them leave.
  const Tensor residuals = rows.new_empty({stages + 1, rows.size(0), rows.size(1)});
  residuals[0].copy_(rows.detach());
  Tensor sum = at::zeros_like(rows);
  std::vector<Tensor> codes;
  std::vector<Codebook::Revival> revivals;
  for (std::int64_t stage = 0; stage < stages; ++stage) {
    Codebook& own = codebook(stage);
    const Tensor residual = residuals[stage];
    if (learning != nullptr) {
      const bool starts = !own.started();
      if (starts) own.start(residual, *learning, valid);
      // The rows that k-means has just fitted have nothing new to offer.
      revivals.push_back(starts ? Codebook::Revival()
                                : own.draw_revival(valid.count(rows), *learning));
    }
    codes.push_back(own.nearest(residual));
    const Tensor entries = own.entries(codes.back());
    sum += entries;
    Tensor left = residuals[stage + 1];
    at::sub_out(left, residual, entries);
  }
  const Tensor all_codes = at::stack(codes);
  if (learning != nullptr)
    Codebook::learn(std::span(codebooks_).first(stages), residuals.slice(0, 0, stages), all_codes,
                    revivals, valid);
  const Tensor errors =
      squared_errors(rows, residuals.slice(0, 1), settings_.commit_first_stage_only ? 1 : stages);
  if (rows.requires_grad()) {
    sum = sum.add(rows - rows.detach(), /*alpha=*/settings_.gradient_per_stage ? stages : 1);
  }
  return {.latent = rows_to_frames(sum, latent.size(0)),
          .codes = rows_to_frames(all_codes.t(), latent.size(0)).contiguous(),
          .commitment = frames.mean(rows_to_frames(errors, latent.size(0)))};
}

Tensor ResidualQuantizer::decode(const Tensor& codes) const {
  Tensor sum = codebooks_.front().entries(codes.select(1, 0).flatten());
  for (std::int64_t stage = 1; stage < codes.size(1); ++stage) {
    sum += codebooks_.at(stage).entries(codes.select(1, stage).flatten());
  }
  return rows_to_frames(sum, codes.size(0));
}

Tensor ResidualQuantizer::tables() const {
  std::vector<Tensor> all;
  for (const Codebook& own : codebooks_) all.push_back(own.table());
  return at::stack(all);
}

OnnxValue ResidualQuantizer::encode(const OnnxValue& latent, std::int64_t stages) const {
  OnnxValue residual = latent.permute({0, 2, 1});
  std::vector<OnnxValue> codes;
  for (const Codebook& own : std::span(codebooks_).first(stages)) {
    codes.push_back(nearest_center(residual, own.table()));
    if (std::ssize(codes) < stages)
      residual =
          residual.op("Sub", {latent.graph().constant(own.table()).op("Gather", {codes.back()})});
  }
  return stack_codes(codes);
}

OnnxValue ResidualQuantizer::decode(const OnnxValue& codes) const {
  return look_up_codes(codes, tables())
      .op("ReduceSum", {onnx_integers({2})}, {{"keepdims", 0}})
      .permute({0, 2, 1});
}

OnnxValue look_up_codes(const OnnxValue& codes, const Tensor& tables) {
  OnnxGraph& graph = codes.graph();
  const OnnxValue offsets = graph.constant(at::arange(tables.size(0)) * tables.size(1))
                                .op("Slice", {onnx_integers({0}), codes.size(1)});
  return graph.constant(tables.flatten(0, 1))
      .op("Gather", {codes.permute({0, 2, 1}).op("Add", {offsets})});
}

OnnxValue stack_codes(const std::vector<OnnxValue>& stages) {
  std::vector<OnnxValue::Operand> rows;
  for (const OnnxValue& stage : stages) rows.emplace_back(stage.reshape({0, 1, -1}));
  return stages.front().graph().node("Concat", rows, {{"axis", 1}}).front();
}

CodeSpread code_spread(const Value& codes, std::int64_t codebook_size, const BatchShare& share) {
  return code_spread(share.sum(count_codes(codes, codebook_size)));
}

Tensor count_codes(const Value& codes, std::int64_t codebook_size) {
  const Tensor by_stage = codes.tensor().transpose(0, 1).flatten(1);
  const Tensor ones = codes.lengths().filled(at::ones_like(codes.tensor()));
  return by_stage.new_zeros({by_stage.size(0), codebook_size})
      .scatter_add_(1, by_stage, ones.transpose(0, 1).flatten(1));
}

CodeSpread code_spread(const Tensor& counts) {
  const Tensor shares = counts.to(at::kFloat) / counts.sum(1, /*keepdim=*/true);
  return {.usage = (counts > 0).to(at::kFloat).mean(),
          .perplexity = at::special_entr(shares).sum(1).exp().mean()};
}

}  // namespace flowrun
