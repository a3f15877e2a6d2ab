#include "runtime/optimizer.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <cmath>
#include <limits>
#include <map>

#include "runtime/batch_share.h"
#include "runtime/optim/gradient_lists.h"
#include "runtime/optim/lr_scales.h"
#include "runtime/ranks/gradient_exchange.h"

namespace flowrun {
namespace {

/// Fused kernels pair a weight with its gradient by their places in memory.
Tensor in_layout_of(const Tensor& weight, const Tensor& gradient) {
  if (weight.is_contiguous()) return gradient.contiguous();
  return at::empty_like(weight).copy_(gradient);
}

}  // namespace

std::vector<OptionSpec> Optimizer::options_with(std::vector<OptionSpec> own) {
  own.insert(
      own.begin(),
      {{"models", OptionKind::models, "The models whose parameters it trains."},
       {"frozen", OptionKind::texts,
        R"(Parts of them that it leaves alone, as in ["codec.encoder"].)", Literal::List{}},
       {"lr", OptionKind::schedule, "The learning rate: a number, an expression or a schedule.",
        1e-3, at_least(0)},
       {"lr_scales", OptionKind::number_table,
        R"(Multiplies it for parts of the models, as in { "g.W" = 0.01 }.)", Literal::Table{},
        at_least(0)},
       {.name = "lr_by_depth",
        .help = R"(Multiplies it by `factor` for each layer above a parameter, as in )"
                R"({ factor = 0.75, layers = "net.blocks", below = ["net.embed"] }.)",
        .optional = true},
       {.name = "clip",
        .kind = OptionKind::number,
        .help = "Scales the gradients down when their norm is above this.",
        .range = above(0),
        .optional = true},
       {"clip_from", OptionKind::integer, "Updates that pass before clipping starts.", 0,
        at_least(0)},
       {"accumulate", OptionKind::integer,
        "Steps whose gradients are averaged, by their items, into one update.", 1, at_least(1)},
       {.name = "max_skips",
        .kind = OptionKind::integer,
        .help = "The run stops once this many updates in a row were skipped as non-finite.",
        .default_value = 10,
        .range = at_least(1),
        .harmless = true},
       {"loss_scale", OptionKind::number, "In fp16, what the loss is multiplied by at first.",
        65536, between(0x1p-8, 0x1p40)},
       {"loss_scale_interval", OptionKind::integer,
        "In fp16, the steps without overflow after which the loss scale grows.", 2000, at_least(1)},
       {"loss_scale_growth", OptionKind::number, "The loss scale grows by this factor", 2,
        between(1, 1024)}});
  return own;
}

Optimizer::Optimizer(const OptimizerSetup& setup)
    : declared_(&setup.declared),
      lr_scales_(lr_scales(setup.declared.options, setup.parameters)),
      pending_(setup.parameters.size()),
      last_loss_(std::numeric_limits<double>::quiet_NaN()),
      updates_(at::zeros({}, at::kLong)),
      pending_steps_(at::zeros({}, at::kLong)),
      consecutive_skips_(at::zeros({}, at::kLong)) {
  for (const ModelTensor& parameter : setup.parameters) {
    names_.push_back(parameter.name);
    parameters_.push_back(parameter.tensor);
  }
  if (setup.scales_loss) scale_.emplace(declared_->options);
}

Optimizer::~Optimizer() = default;

bool Optimizer::back_off(bool overflow) {
  if (!scale_ || !scale_->back_off()) return false;
  if (overflow) consecutive_skips_.sub_(std::min(newly_dropped_, consecutive_skips()));
  return true;
}

bool Optimizer::ready() const {
  return pending_steps() >= declared_->options.integer("accumulate");
}

Tensor Optimizer::update(double lr) {
  const at::NoGradGuard no_grad;
  std::vector<std::size_t> used;
  std::vector<Tensor> gradients;
  for (std::size_t i = 0; i < pending_.size(); ++i) {
    if (!pending_[i].defined()) continue;
    used.push_back(i);
    gradients.push_back(std::exchange(pending_[i], Tensor()));
  }
  const auto steps = pending_steps();
  const Tensor items = std::exchange(pending_items_, {});
  const double weight = items.defined() ? items[1].item<double>() / items[0].item<double>()
                                        : static_cast<double>(steps);
  pending_steps_.zero_();
  updates_.add_(1);
  Tensor norm = std::exchange(last_norm_, {});
  if (used.empty()) return at::zeros({});

  gradients = divided(std::move(gradients), weight);
  if (steps > 1 || weight != 1 || !norm.defined()) norm = total_norm(gradients, gradients[0]);
  if (unit_ != 1) norm = norm * unit_;
  if (const Options& options = declared_->options;
      options.has("clip") && updates() > options.integer("clip_from")) {
    const Tensor shrink = (options.number("clip") / (norm + 1e-6)).clamp_max(1);
    gradients = multiplied(std::move(gradients), shrink);
  }
  std::map<double, std::pair<std::vector<std::size_t>, std::vector<Tensor>>> by_rate;
  for (std::size_t i = 0; i < used.size(); ++i) {
    auto& [indices, own] = by_rate[lr * lr_scales_[used[i]]];
    indices.push_back(used[i]);
    own.push_back(in_layout_of(parameters_[used[i]], gradients[i]));
  }
  for (const auto& [rate, group] : by_rate) apply(group.first, group.second, rate);
  return norm;
}

}  // namespace flowrun
