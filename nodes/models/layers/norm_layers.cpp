#include <ATen/ATen.h>
#include <fmt/format.h>

#include "nodes/layers/group_norm.h"
#include "nodes/layers/layer_norm.h"
#include "nodes/layers/sync_batch_norm.h"
#include "nodes/models/layers/layer.h"
#include "runtime/batch_share.h"

namespace flowrun {
namespace {

StockLayer build_batch_norm(const Options& options, const Scope& scope) {
  const std::int64_t in = options.integer("in");
  const double momentum = options.number("momentum");
  const Tensor weight = scope.parameter("weight", at::ones({in}));
  const Tensor bias = scope.parameter("bias", at::zeros({in}));
  const Tensor mean = scope.buffer("running_mean", at::zeros({in}));
  const Tensor variance = scope.buffer("running_var", at::ones({in}));
  const Tensor batches = scope.buffer("num_batches_tracked", at::zeros({}, at::kLong));
  return [=](const Value& value, const MethodCall& call) {
    const Tensor input = value.tensor();
    expect_width(input, 1, in);
    if (call.training && BatchShare::current().global_count(input.numel()) == in) {
      throw InputError(
          R"(one value has no variance; use larger batches, with last = "drop" or "fill")");
    }
    if (call.training) batches.add_(1);
    const Lengths lengths = lengths_unless_along(value, 1);
    if (call.training && (lengths || BatchShare::current().split())) {
      std::vector<std::int64_t> shape(input.dim() - 1, 1);
      shape[0] = in;
      return value.with(at::addcmul(
          bias.view(shape), normalize_across_ranks(input, mean, variance, momentum, lengths),
          weight.view(shape)));
    }
    // ATen's fast path for channels-last signals, which convolutions give, needs four axes.
    const bool widens = input.dim() == 3;
    const Tensor output =
        at::batch_norm(widens ? input.unsqueeze(2) : input, weight, bias, mean, variance,
                       call.training, momentum, batch_norm_epsilon, /*cudnn_enabled=*/true);
    return value.with(widens ? output.squeeze(2) : output);
  };
}

StockLayer build_group_norm(const Options& options, const Scope& scope) {
  const std::int64_t in = options.integer("in");
  const GroupNorm norm(scope, options.integer("groups"), in);
  return [=](const Value& value, const MethodCall& /*call*/) {
    const Tensor input = value.tensor();
    expect_width(input, 1, in);
    return value.with(value.padded() ? norm.padded(input, value.lengths()) : norm(input));
  };
}

void check_group_norm(const Options& options, const ReportError& report_error) {
  if (options.integer("in") % options.integer("groups") == 0) return;
  report_error("groups",
           fmt::format("{} channels do not divide into {} groups", options.integer("in"),
                       options.integer("groups")),
           fmt::format("take a divisor of {}", options.integer("in")));
}

StockLayer build_layer_norm(const Options& options, const Scope& scope) {
  const std::int64_t in = options.integer("in");
  const LayerNorm norm(scope, in);
  return [=](const Value& value, const MethodCall& /*call*/) {
    const Tensor input = value.tensor();
    expect_width(input, -1, in);
    return Value(norm(input)).with_lengths(lengths_unless_along(value, -1));
  };
}

}  // namespace

std::vector<LayerType> norm_layer_types() {
  const OptionSpec momentum{"momentum", OptionKind::number,
                            "A batch's share in the running statistics", 0.1, between(0, 1)};
  const OptionSpec groups{
      "groups", OptionKind::integer, "Sets of channels to normalize apart", {}, at_least(1)};
  return {{"batch_norm", {in_option(), momentum}, build_batch_norm},
          {"group_norm", {in_option(), groups}, build_group_norm, check_group_norm},
          {"layer_norm", {in_option()}, build_layer_norm}};
}

}  // namespace flowrun
