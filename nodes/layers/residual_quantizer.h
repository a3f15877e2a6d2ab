#pragma once

#include <cstdint>
#include <vector>

#include "nodes/layers/codebook.h"
#include "runtime/model.h"

namespace flowrun {

struct QuantizerSettings {
  std::int64_t codebooks = 0;
  CodebookSettings codebook = {};
  /// Each stage hands the output's gradient to the latent, so n stages multiply it by n.
  bool gradient_per_stage = false;
  /// Only the first stage's share of the commitment loss has a gradient.
  bool commit_first_stage_only = false;
};

struct Quantized {
  Tensor latent;      ///< [batch, width, frames], with a straight-through gradient.
  Tensor codes;       ///< [batch, stages, frames]
  Tensor commitment;  ///< The mean over the stages of the mean squared error that each leaves.
};

/// A chain of codebooks, each of which codes what those before it missed.
class ResidualQuantizer {
 public:
  ResidualQuantizer(const Scope& scope, const QuantizerSettings& settings);

  /// Codes [batch, width, frames] with the first `stages` codebooks. With `learning`, the source of
  /// their draws, they also learn from it; the result comes from the entries as they were before.
  /// What lies past `frames` teaches nothing, and is no part of the commitment.
  Quantized quantize(const Tensor& latent, std::int64_t stages, Random* learning = nullptr,
                     const Lengths& frames = {}, const BatchShare& share = BatchShare::whole());
  /// [batch, stages, frames] to [batch, width, frames].
  [[nodiscard]] Tensor decode(const Tensor& codes) const;

  /// The codes alone, and `decode`, in a graph.
  [[nodiscard]] OnnxValue encode(const OnnxValue& latent, std::int64_t stages) const;
  [[nodiscard]] OnnxValue decode(const OnnxValue& codes) const;
  /// [codebooks, size, width]
  [[nodiscard]] Tensor tables() const;

  [[nodiscard]] Codebook& codebook(std::int64_t stage) { return codebooks_.at(stage); }

 private:
  QuantizerSettings settings_;
  std::vector<Codebook> codebooks_;
};

/// In a graph: the entries [batch, frames, stages, width] of tables [codebooks, size, width] that
/// codes [batch, stages, frames] name.
OnnxValue look_up_codes(const OnnxValue& codes, const Tensor& tables);
/// From a list of codes [batch, frames] to [batch, stages, frames].
OnnxValue stack_codes(const std::vector<OnnxValue>& stages);

/// How widely some codes spread over their codebooks. Each is a mean over the stages.
struct CodeSpread {
  Tensor usage;       ///< The share of the entries that occur.
  Tensor perplexity;  ///< The number of equally likely entries that has the same entropy.
};

/// `codes` is [batch, stages, frames], and those of all ranks count. Does not wait for the device.
CodeSpread code_spread(const Value& codes, std::int64_t codebook_size,
                       const BatchShare& share = BatchShare::whole());

/// The same in two steps, by way of how often each entry occurs: [stages, codebook_size].
Tensor count_codes(const Value& codes, std::int64_t codebook_size);
CodeSpread code_spread(const Tensor& counts);

}  // namespace flowrun
