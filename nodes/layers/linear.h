#pragma once

#include "nodes/layers/conv_weights.h"
#include "runtime/layer.h"

namespace flowrun {

/// PyTorch's linear layer over the last axis, with its names and by default its start.
class Linear : public Layer {
 public:
  static LayerSpec spec();
  Linear(const Options& options, const Scope& scope);
  Linear(const Scope& scope, std::int64_t in, std::int64_t out,
         const ConvWeightSettings& settings = {});

  [[nodiscard]] std::int64_t in() const { return weights_.stored_weight().size(1); }

  /// The same result. In inference on a CPU, a row's bits do not depend on the rows beside it, so a
  /// stream's pieces give those of the whole.
  [[nodiscard]] Tensor row_by_row(const Tensor& input) const;

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override;

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;

 private:
  ConvWeights weights_;
};

/// A learned row for each whole number, which starts normal with this deviation.
class Embedding : public Layer {
 public:
  static LayerSpec spec();
  Embedding(const Options& options, const Scope& scope)
      : Embedding(scope, options.integer("rows"), options.integer("out")) {}
  Embedding(const Scope& scope, std::int64_t rows, std::int64_t width, double deviation = 1);

  [[nodiscard]] const Tensor& table() const { return table_; }

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& call) const override;

 private:
  Tensor table_;
};

}  // namespace flowrun
