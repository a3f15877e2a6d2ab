#include "nodes/layers/linear.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "nodes/kernels/eligible.h"
#include "nodes/kernels/matrix/product.h"
#include "nodes/layers/full_precision.h"
#include "nodes/layers/layer_parts.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

const Register<Linear> linear_type;
const Register<Embedding> embedding_type;

}  // namespace

LayerSpec Linear::spec() {
  LayerSpec spec{"linear", "Maps the last axis by a learned matrix", weight_options(),
                 check_weight_options};
  spec.options.insert(spec.options.begin(), {in_option(), out_option()});
  return spec;
}

Linear::Linear(const Options& options, const Scope& scope)
    : Linear(scope, options.integer("in"), options.integer("out"), read_weight_options(options)) {}

Linear::Linear(const Scope& scope, std::int64_t in, std::int64_t out,
               const ConvWeightSettings& settings)
    : weights_(scope, {out, in}, out, settings) {
  declare(scope, fmt::format("linear {} -> {}", in, out));
}

Value Linear::forward(const Value& input, const LayerCall& call) const {
  expect_width(input.tensor(), -1, in());
  const Tensor weight = weights_.weight(call);
  return Value(at::NoTF32Guard::should_disable_tf32()
                   ? precise_linear(input.tensor(), weight, weights_.bias())
                   : at::linear(input.tensor(), weight, weights_.bias()))
      .with_lengths(lengths_unless_along(input, -1));
}

Tensor Linear::row_by_row(const Tensor& input) const {
  using kernels::matrix::PackedMatrix;
  const Tensor& stored = weights_.stored_weight();
  if (at::GradMode::is_enabled() || !kernels::eligible({input, stored}) ||
      !PackedMatrix::takes_columns(stored.size(0)))
    return (*this)(input);
  expect_width(input, -1, in());
  const Tensor product = PackedMatrix::of_weight(kernels::instruction_set(), weights_.weight())
                             .product(input.flatten(0, -2));
  if (weights_.bias().defined()) product.add_(weights_.bias());
  return probe()(product.unflatten(0, input.sizes().slice(0, input.dim() - 1)));
}

OnnxValue Linear::to_onnx(const OnnxValue& input) const {
  const OnnxValue product = input.op("MatMul", {weights_.weight().t()});
  return weights_.bias().defined() ? product.op("Add", {weights_.bias()}) : product;
}

LayerSpec Embedding::spec() {
  return {"embedding",
          "Looks up a learned row for each whole number, along a new last axis",
          {{"rows", OptionKind::integer, "The numbers are below this", {}, between(1, 10'000'000)},
           out_option()}};
}

Embedding::Embedding(const Scope& scope, std::int64_t rows, std::int64_t width, double deviation)
    : table_(scope.parameter("weight", scope.random("weight").normal({rows, width}) * deviation)) {
  declare(scope, fmt::format("embedding {} -> {}", rows, width));
}

Value Embedding::forward(const Value& input, const LayerCall& /*call*/) const {
  const Lengths& lengths = input.lengths();
  return Value(at::embedding(table_, input.tensor()))
      .with_lengths(lengths ? Lengths(lengths.ends().unsqueeze(-1), lengths.axis()) : Lengths());
}

}  // namespace flowrun
