#include "nodes/layers/residual_quantizer.h"

#include <ATen/ATen.h>

#include "runtime/batch_share.h"

namespace flowrun {
namespace {

struct StageChoice {
  Tensor codes;
  Tensor entries;
};

StageChoice run_stage(Codebook& codebook, const Tensor& rows, Random* learning,
                      const ValidRows& valid) {
  const bool starts = learning != nullptr && !codebook.started();
  if (starts) codebook.start(rows, *learning, valid);
  const Tensor codes = codebook.nearest(rows);
  StageChoice choice{.codes = codes, .entries = codebook.entries(codes)};
  if (learning != nullptr) {
    codebook.learn(rows, codes, valid);
    // The rows that k-means has just fitted have nothing new to offer.
    if (!starts) codebook.revive(rows, *learning, valid);
  }
  return choice;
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
  Tensor residual = rows;
  Tensor sum = at::zeros_like(rows);
  std::vector<Tensor> codes;
  std::vector<Tensor> errors;
  for (std::int64_t stage = 0; stage < stages; ++stage) {
    const StageChoice choice = run_stage(codebook(stage), residual.detach(), learning, valid);
    codes.push_back(choice.codes);
    sum += choice.entries;
    residual = residual - choice.entries;
    const Tensor squares = residual.square();
    errors.push_back(frames ? frames.mean(rows_to_frames(squares, latent.size(0)))
                            : squares.mean());
    if (settings_.commit_first_stage_only) residual = residual.detach();
  }
  if (rows.requires_grad()) {
    sum = sum.add(rows - rows.detach(), /*alpha=*/settings_.gradient_per_stage ? stages : 1);
  }
  return {.latent = rows_to_frames(sum, latent.size(0)),
          .codes = rows_to_frames(at::stack(codes, 1), latent.size(0)).contiguous(),
          .commitment = at::stack(errors).mean()};
}

Tensor ResidualQuantizer::decode(const Tensor& codes) const {
  Tensor sum = codebooks_.front().entries(codes.select(1, 0).flatten());
  for (std::int64_t stage = 1; stage < codes.size(1); ++stage) {
    sum += codebooks_.at(stage).entries(codes.select(1, stage).flatten());
  }
  return rows_to_frames(sum, codes.size(0));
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
