#include <ATen/ATen.h>

#include "nodes/models/option_specs.h"
#include "nodes/models/shaped_input.h"
#include "runtime/batch_share.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class Standardizer : public Model {
 public:
  static ModelSpec spec() {
    const std::vector<PortSpec> in = {{"x", "[batch, channels, frames]"}};
    const std::vector<PortSpec> out = per_item({{"y", "It has the shape of x"}});
    return {
        .type = "standardizer",
        .help = "Brings each channel to mean 0 and variance 1, by the first batches of a training.",
        .options = {shape_option("channels", OptionKind::integer,
                                 "The number of channels in its input", {}),
                    {"batches", OptionKind::integer,
                     "It learns from this many batches, and then stays as it is", 100,
                     at_least(1)}},
        .methods = {{"forward", "Standardizes", in, out},
                    {"restore", "Undoes the standardization", in, out}},
        .collective = true};
  }

  Standardizer(const Options& options, const Random& random)
      : batches_(options.integer("batches")) {
    const Scope scope(*this, random);
    mean_ = scope.buffer("mean", at::zeros({options.integer("channels"), 1}));
    variance_ = scope.buffer("variance", at::ones_like(mean_));
    seen_ = scope.buffer("seen", at::zeros({}));
  }

  void call(MethodCall& call) override {
    const Tensor x = shaped_input(call.ports, "x", {-1, mean_.size(0), -1});
    const bool restores = call.method == "restore";
    if (call.training && !restores) learn(x.detach(), call.share);
    const Tensor deviation = variance_.clamp_min(1e-12).sqrt();
    call.ports.out("y", restores ? x * deviation + mean_ : (x - mean_) / deviation);
  }

 private:
  /// Decided on the device, so that the step does not wait for it.
  void learn(const Tensor& x, const BatchShare& batch) {
    const auto by_channel = [&](const Tensor& values) {
      return batch.mean(values.mean(at::IntArrayRef{0, 2})).unsqueeze(1);
    };
    const Tensor mean = by_channel(x);
    const Tensor variance = by_channel((x - mean).square());
    const Tensor learning = (seen_ < batches_).to(at::kFloat);
    const Tensor share = learning / seen_.add_(learning);
    variance_.lerp_(variance + (1 - share) * (mean - mean_).square(), share);
    mean_.lerp_(mean, share);
  }

  std::int64_t batches_;
  Tensor mean_;
  Tensor variance_;
  Tensor seen_;
};

const Register<Standardizer> standardizer_type;

}  // namespace
}  // namespace flowrun
