#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include "runtime/node.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

Tensor linear_betas(std::int64_t timesteps) {
  const auto count = static_cast<double>(timesteps);
  return at::linspace(0.1 / count, 20 / count, timesteps, at::kDouble);
}

Tensor cosine_betas(std::int64_t timesteps) {
  const Tensor u = at::linspace(0, 1, timesteps + 1, at::kDouble);
  const Tensor kept = ((u + 0.008) / 1.008 * std::numbers::pi / 2).cos().square();
  return (1 - kept.slice(0, 1) / kept.slice(0, 0, -1)).clamp_max(0.999);
}

class NoiseLevelNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "noise_level",
        .help = "How much signal and how much noise a diffusion has at a time.",
        .inputs = {{.name = "t",
                    .help = "From 0 to timesteps - 1, and -1 for no noise; continuous: from 0 to 1",
                    .gradient = Gradient::stops},
                   {.name = "like",
                    .help =
                        "A batch; with one time for each item, the outputs then broadcast over it",
                    .optional = true,
                    .gradient = Gradient::stops}},
        .outputs = per_item({{"signal", "The factor of the clean value"},
                             {"noise", "The factor of the noise; the two squares add up to 1"},
                             {"beta", "The variance that this step adds; not if continuous"}}),
        .options = {{.name = "schedule",
                     .kind = OptionKind::text,
                     .help = "How the noise grows",
                     .default_value = "linear",
                     .choices = {"linear", "cosine", "continuous"}},
                    {"timesteps", OptionKind::integer,
                     "A schedule that is not continuous has this many steps", 1000,
                     between(1, 1e6)}},
        .placement = Placement::step,
        .check = [](const Options& options, const auto& /*wires*/,
                    const ReportError& report_error) {
          if (options.text("schedule") != "linear" || options.integer("timesteps") > 20) return;
          report_error("timesteps", "a linear schedule needs more than 20 timesteps",
                       "raise them, or take the cosine schedule");
        }};
  }

  explicit NoiseLevelNode(const NodeSetup& setup) {
    const std::string& schedule = setup.options.text("schedule");
    if (schedule == "continuous") return;
    const auto betas_of = schedule == "linear" ? linear_betas : cosine_betas;
    const Tensor betas = at::constant_pad_nd(betas_of(setup.options.integer("timesteps")), {1, 0});
    const Tensor kept = (1 - betas).cumprod(0);
    table_ = at::stack({kept.sqrt(), (1 - kept).sqrt(), betas});
    device_table_ = table_.to(setup.device, at::kFloat);
  }

  void run(Call& call) override {
    const Value& t = call.in("t");
    // A host number gives host numbers, so that a sampler's coefficients keep double precision.
    const Tensor levels = t.is_scalar()
                              ? levels_at(at::scalar_tensor(t.number(), at::kDouble), table_)
                              : levels_at(t.tensor(), device_table_);
    const Value& like = call.in("like");
    for (std::int64_t port = 0; port < levels.size(0); ++port) {
      Tensor level = levels[port];
      while (!like.absent() && level.dim() > 0 && level.dim() < like.tensor().dim())
        level = level.unsqueeze(-1);
      call.out(call.output_names()[port],
               t.is_scalar() ? Value(level.item<double>()) : Value(level));
    }
  }

 private:
  static Tensor levels_at(const Tensor& t, const Tensor& table) {
    if (!table.defined()) {
      const Tensor angle = t * (std::numbers::pi / 2);
      return at::stack({angle.cos(), angle.sin()});
    }
    const Tensor columns = t.to(at::kLong) + 1;
    if (t.is_cpu() && ((columns < 0) | (columns >= table.size(1))).any().item<bool>())
      throw InputError(fmt::format("t must be from -1 to {}", table.size(1) - 2));
    return table.t().index({columns.to(table.device())}).movedim(-1, 0);
  }

  Tensor table_;  ///< [output, t + 1]; undefined if time is continuous.
  Tensor device_table_;
};

const Register<NoiseLevelNode> noise_level_type;

}  // namespace
}  // namespace flowrun
