#include "nodes/layers/group_norm.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "nodes/kernels/eligible.h"
#include "nodes/kernels/floats.h"
#include "nodes/kernels/norm/moments.h"
#include "nodes/layers/causal_norm.h"
#include "nodes/layers/layer_parts.h"
#include "runtime/parallel.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

bool has_channels_last(const Tensor& signal) {
  return signal.dim() == 3 && signal.transpose(1, 2).is_contiguous();
}

/// One item [channels, length] as one group. ATen would transpose it there and back.
void normalize_item(const Tensor& item, const Tensor& weight, const Tensor& bias, double eps,
                    const float* addends) {
  constexpr std::int64_t block_floats = 2048;
  constexpr std::int64_t blocks_for_a_thread = 8;
  const kernels::InstructionSet set = kernels::instruction_set();
  const std::int64_t rows = std::max<std::int64_t>(1, block_floats / item.size(0));
  const std::int64_t block = rows * item.size(0);
  const std::int64_t blocks = (item.numel() + block - 1) / block;
  auto* const values = item.data_ptr<float>();
  const auto size_of = [&, all = item.numel()](std::int64_t index) {
    return std::min(block, all - (index * block));
  };

  std::vector<kernels::Moments> parts(blocks);
  parallel_for(blocks, blocks_for_a_thread, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t index = begin; index < end; ++index)
      parts[index] =
          FLOWRUN_KERNEL(set, kernels::moments_of)(values + (index * block), size_of(index));
  });
  const auto count = static_cast<double>(item.numel());
  double mean = 0;
  for (std::int64_t index = 0; index < blocks; ++index)
    mean += parts[index].mean * static_cast<double>(size_of(index)) / count;
  double squares = 0;
  for (std::int64_t index = 0; index < blocks; ++index) {
    squares += parts[index].squares +
               (std::pow(parts[index].mean - mean, 2) * static_cast<double>(size_of(index)));
  }

  const Tensor scales = (weight / std::sqrt((squares / count) + eps)).repeat({rows});
  const Tensor shifts = bias.repeat({rows});
  parallel_for(blocks, blocks_for_a_thread, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t index = begin; index < end; ++index) {
      FLOWRUN_KERNEL(set, kernels::normalize_in_place)(
          values + (index * block), static_cast<float>(mean), kernels::floats_of(scales),
          kernels::floats_of(shifts), addends != nullptr ? addends + (index * block) : nullptr,
          size_of(index));
    }
  });
}

void check_group_norm(const Options& options, const std::vector<std::string>& /*wires*/,
                      const ReportError& report_error) {
  if (options.integer("in") % options.integer("groups") == 0) return;
  report_error("groups",
               fmt::format("{} channels do not divide into {} groups", options.integer("in"),
                           options.integer("groups")),
               fmt::format("take a divisor of {}", options.integer("in")));
}

const Register<GroupNorm> group_norm_type;

}  // namespace

LayerSpec GroupNorm::spec() {
  return {"group_norm",
          "Normalizes each item of [batch, channels, ...] over each group of its channels",
          {in_option(),
           {"groups", OptionKind::integer, "How many groups the channels form", {}, at_least(1)}},
          check_group_norm};
}

GroupNorm::GroupNorm(const Scope& scope, std::int64_t groups, std::int64_t channels, double eps)
    : groups_(groups),
      eps_(eps),
      weight_(scope.parameter("weight", at::ones({channels}))),
      bias_(scope.parameter("bias", at::zeros({channels}))) {
  declare(scope, fmt::format("group_norm {}, groups {}", channels, groups));
}

Value GroupNorm::forward(const Value& input, const LayerCall& /*call*/) const {
  expect_width(input.tensor(), 1, weight_.size(0));
  return input.with(input.padded() ? padded(input.tensor(), input.lengths())
                                   : at::group_norm(input.tensor(), groups_, weight_, bias_, eps_));
}

OnnxValue GroupNorm::to_onnx(const OnnxValue& input) const {
  return input.reshape({0, groups_, -1})
      .op("InstanceNormalization", {at::ones({groups_}), at::zeros({groups_})}, {{"epsilon", eps_}})
      .op("Reshape", {input.op("Shape")})
      .op("Mul", {weight_.unsqueeze(1)})
      .op("Add", {bias_.unsqueeze(1)});
}

Tensor GroupNorm::padded(const Tensor& input, const Lengths& lengths) const {
  const auto grouped = [&](const Tensor& all) { return all.reshape({input.size(0), groups_, -1}); };
  const Tensor valid = grouped(lengths.mask(input).expand_as(input));
  const Tensor count = valid.sum(2, /*keepdim=*/true).clamp_min(1);
  const auto mean = [&](const Tensor& all) {
    return (all * valid).sum(2, /*keepdim=*/true) / count;
  };
  const Tensor values = grouped(input.to(weight_.dtype()));
  const Tensor centred = values - mean(values);
  const Tensor unit = centred * (mean(centred.square()) + eps_).rsqrt();
  return at::addcmul(bias_.unsqueeze(1), unit.reshape({input.size(0), input.size(1), -1}),
                     weight_.unsqueeze(1))
      .reshape(input.sizes());
}

Tensor GroupNorm::causal(const Tensor& input) const {
  return causal_group_norm(input.to(weight_.dtype()), groups_, weight_, bias_, eps_);
}

Tensor GroupNorm::consume(const Tensor& signal, const Tensor& addend) const {
  const bool addend_fits =
      !addend.defined() || (addend.sizes() == signal.sizes() && has_channels_last(addend));
  if (groups_ != 1 || at::GradMode::is_enabled() || !has_channels_last(signal) || !addend_fits ||
      !kernels::eligible({signal, addend, weight_, bias_}))
    return addend.defined() ? (*this)(signal) + addend : (*this)(signal);
  for (std::int64_t item = 0; item < signal.size(0); ++item) {
    normalize_item(signal[item], weight_, bias_, eps_,
                   addend.defined() ? kernels::floats_of(addend[item]) : nullptr);
  }
  return signal;
}

}  // namespace flowrun
