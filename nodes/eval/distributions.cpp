#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "core/diagnostic.h"
#include "core/span.h"
#include "nodes/eval/frame_pairs.h"
#include "runtime/registry.h"

// Reducers that compare all real frames of a flow with all its generated ones.
namespace flowrun {
namespace {

/// Their sums have no size before the first batch, and so no place in a checkpoint.
void refuse_in_training(const NodeSetup& setup) {
  if (!setup.flow.trains) return;
  throw InputError("it cannot sum over a flow that trains; move it to a flow that `eval` runs");
}

/// Mean and covariance of frames that come batch by batch.
class FrameMoments {
 public:
  void add(const Tensor& frames) {
    const Tensor wide = frames.to(at::kDouble);
    if (count_ == 0) {
      sum_ = wide.new_zeros({wide.size(1)});
      products_ = wide.new_zeros({wide.size(1), wide.size(1)});
    }
    count_ += wide.size(0);
    sum_ += wide.sum(0);
    products_.addmm_(wide.t(), wide);
  }

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] Tensor mean() const { return sum_.cpu() / count_; }
  [[nodiscard]] Tensor covariance() const {
    return (products_.cpu() - (count_ * at::outer(mean(), mean()))) / (count_ - 1);
  }

 private:
  std::int64_t count_ = 0;
  Tensor sum_;
  Tensor products_;
};

double frechet_distance(const FrameMoments& real, const FrameMoments& fake) {
  const Tensor one = real.covariance();
  const Tensor other = fake.covariance();
  if (!(one + other).isfinite().all().item<bool>()) return std::numeric_limits<double>::quiet_NaN();
  // The product has the eigenvalues of a symmetric matrix, which are real even if it is singular.
  const auto [values, vectors] = at::linalg_eigh(one);
  const Tensor root = vectors * values.clamp_min(0).sqrt();
  const Tensor shared = at::linalg_eigvalsh(root.t().mm(other).mm(root)).clamp_min(0).sqrt().sum();
  return ((real.mean() - fake.mean()).square().sum() + one.trace() + other.trace() - (2 * shared))
      .item<double>();
}

class FrechetNode : public Node {
 public:
  static NodeSpec spec() {
    return comparing_frames(
        {.type = "frechet",
         .help =
             "The Fréchet distance between normal distributions fitted to real and fake frames.",
         .outputs =
             replicated({{"distance", "Lower is better; absent with fewer than two frames"}}),
         .role = Role::reduce});
  }

  explicit FrechetNode(const NodeSetup& setup) { refuse_in_training(setup); }

  void start(Call& /*call*/) override { real_ = fake_ = {}; }

  void run(Call& call) override {
    constexpr std::int64_t most_features = 8192;
    const FramePair frames = frames_of(call);
    if (frames.real.size(1) > most_features) {
      throw InputError(
          fmt::format("a frame has {} features, and the limit is {}; put the "
                      "features on the last axis",
                      frames.real.size(1), most_features));
    }
    real_.add(frames.real);
    fake_.add(frames.fake);
  }

  void finish(Call& call) override {
    if (real_.count() < 2 || fake_.count() < 2) return;
    const double distance = frechet_distance(real_, fake_);
    if (!std::isfinite(distance)) call.warn("the Fréchet distance is not finite");
    call.out("distance", distance);
  }

 private:
  FrameMoments real_;
  FrameMoments fake_;
};

class HistogramKlNode : public Node {
 public:
  static NodeSpec spec() {
    return comparing_frames(
        {.type = "histogram_kl",
         .help = "The KL divergence of all fake numbers' histogram from that of the real ones.",
         .outputs = replicated(
             {{"divergence", "The divergence is in nats, and no bin counts as rarer than 1e-7"},
              {"real_counts", "[bins]"},
              {"fake_counts", "[bins]"}}),
         .options = {{"range", OptionKind::numbers,
                      "Where the first and the last bin start; numbers outside count there"},
                     {"bins", OptionKind::integer, "The histograms have this many bins", 200,
                      between(2, 65536)}},
         .role = Role::reduce,
         .check = [](const Options& options, const auto& /*wires*/,
                     const ReportError& report_error) {
           check_span(options, "range", SpanEnds::differ, report_error);
         }});
  }

  explicit HistogramKlNode(const NodeSetup& setup)
      : edges_(at::linspace(setup.options.numbers("range")[0], setup.options.numbers("range")[1],
                            setup.options.integer("bins"))) {
    refuse_in_training(setup);
  }

  void start(Call& /*call*/) override { real_ = fake_ = at::zeros(edges_.sizes(), at::kLong); }

  void run(Call& call) override {
    const FramePair frames = frames_of(call);
    real_ = real_ + counted(frames.real);
    fake_ = fake_ + counted(frames.fake);
  }

  void finish(Call& call) override {
    if (real_.sum().item<std::int64_t>() == 0) return;
    const auto shares = [](const Tensor& counts) {
      return (counts.to(at::kDouble) / counts.sum()).clamp_min(1e-7);
    };
    const Tensor terms = shares(fake_) * (shares(fake_) / shares(real_)).log();
    call.out("divergence", terms.sum().item<double>());
    call.out("real_counts", real_);
    call.out("fake_counts", fake_);
  }

 private:
  [[nodiscard]] Tensor counted(const Tensor& frames) const {
    const Tensor above = at::bucketize(frames.flatten().cpu(), edges_, false, /*right=*/true);
    return at::bincount((above - 1).clamp_min(0), {}, edges_.size(0));
  }

  Tensor edges_;
  Tensor real_;
  Tensor fake_;
};

const Register<FrechetNode> frechet_type;
const Register<HistogramKlNode> histogram_kl_type;

}  // namespace
}  // namespace flowrun
