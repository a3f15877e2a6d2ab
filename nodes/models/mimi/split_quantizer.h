#pragma once

#include "nodes/layers/conv.h"
#include "nodes/layers/residual_quantizer.h"

namespace flowrun::mimi {

/// Two residual quantizers that code the same latent, each in a projection of its own, and whose
/// results add up. The first code is the semantic one's, and all others are the acoustic one's.
class SplitQuantizer {
 public:
  SplitQuantizer(const Scope& scope, std::int64_t width, const QuantizerSettings& settings);

  struct Request {
    std::int64_t stages = 0;
    bool learns = false;
    double bypass = 0;  ///< The chance that an item passes a branch unquantized.
  };
  struct Result {
    Quantized all;
    Tensor semantic;  ///< The first branch's part of the latent.
  };

  Result quantize(const Value& latent, const Request& request, const LayerCall& call);
  [[nodiscard]] Tensor decode(const Tensor& codes) const;

  [[nodiscard]] OnnxValue encode(const OnnxValue& latent, std::int64_t stages) const;
  [[nodiscard]] OnnxValue decode(const OnnxValue& codes) const;

 private:
  struct Branch {
    Branch(const Scope& scope, std::int64_t width, const QuantizerSettings& settings,
           std::int64_t codebooks);

    Quantized quantize(const Value& latent, const Request& request, const LayerCall& call);

    Conv1d narrow;
    ResidualQuantizer quantizer;
    Conv1d widen;
  };

  Branch semantic_;
  Branch acoustic_;
};

}  // namespace flowrun::mimi
