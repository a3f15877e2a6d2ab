#pragma once

#include "nodes/layers/conv.h"
#include "nodes/layers/linear.h"
#include "nodes/layers/residual_quantizer.h"

namespace flowrun {

/// The residual quantizer of DAC (Kumar et al., 2023). Each stage projects to a few dimensions, and
/// picks the entry with the largest cosine there. The entries are parameters.
class FactorizedQuantizer {
 public:
  struct Settings {
    std::int64_t width = 0;
    std::int64_t codebooks = 0;
    std::int64_t codebook_size = 0;
    std::int64_t codebook_width = 0;
    /// Of the two halves of the loss: the one that moves the latent, and the one that moves the
    /// entries.
    double commitment_weight = 0.25;
    double codebook_weight = 1;
  };

  FactorizedQuantizer(const Scope& scope, const Settings& settings);

  /// The commitment is the weighted sum of both halves over the stages. `counts` [batch], if it is
  /// defined, has the stages that reach each item's latent and loss.
  [[nodiscard]] Quantized quantize(const Value& latent, std::int64_t stages,
                                   const Tensor& counts = {}) const;
  [[nodiscard]] Tensor decode(const Tensor& codes) const;

  [[nodiscard]] OnnxValue encode(const OnnxValue& latent, std::int64_t stages) const;
  [[nodiscard]] OnnxValue decode(const OnnxValue& codes) const;

 private:
  struct Stage {
    Conv1d narrow;
    Conv1d widen;
    Embedding codebook;
  };

  Settings settings_;
  std::vector<Stage> stages_;
};

}  // namespace flowrun
