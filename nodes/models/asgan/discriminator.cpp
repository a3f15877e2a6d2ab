#include <ATen/ATen.h>
#include <fmt/format.h>

#include <numbers>

#include "nodes/layers/batch_deviation.h"
#include "nodes/models/asgan/common.h"
#include "runtime/registry.h"

namespace flowrun::asgan {
namespace {

/// Keeps 16-bit values far from overflowing.
Tensor clipped(const Tensor& signal) { return at::hardtanh(signal, -256, 256); }

Tensor convolved(const Tensor& signal, const EqualizedWeights& weights, std::int64_t stride = 1) {
  return convolve_frames(signal, weights.weight(), weights.bias(), stride);
}

class DiscriminatorBlock {
 public:
  DiscriminatorBlock(const Scope& scope, const Options& options, std::int64_t in, bool halves)
      : stride_(halves ? 2 : 1),
        first_(scope / "conv0", {in, in, options.integer("kernel")},
               {.equalized = options.flag("equalized")}),
        second_(scope / "conv1", {options.integer("width"), in, options.integer("kernel")},
                {.equalized = options.flag("equalized")}),
        skip_(scope / "skip", {options.integer("width"), in, 1},
              {.equalized = options.flag("equalized"), .bias = false}),
        resampler_(scope / "resampler", unchanged, {stride_, halves ? 0.5 : 1}) {
    // Only so that published weights load.
    if (halves) static_cast<void>(Resampler(scope / "lpf", unchanged, unchanged));
  }

  Tensor operator()(const Tensor& signal) const {
    const Tensor inner = at::leaky_relu(clipped(convolved(signal, first_)), leaky_slope);
    const Tensor outer = at::leaky_relu(clipped(convolved(inner, second_, stride_)), leaky_slope);
    return std::numbers::sqrt2 *
           (outer + skip_.linear(stride_ > 1 ? resampler_.down(signal) : signal));
  }

 private:
  static constexpr Resampler::Filter unchanged = {.cutoff = 1};

  std::int64_t stride_;
  EqualizedWeights first_;
  EqualizedWeights second_;
  EqualizedWeights skip_;
  Resampler resampler_;
};

void check_discriminator(const Options& options, const std::vector<std::string>& /*wires*/,
                         const ReportError& report_error) {
  if (options.integer("kernel") % 2 == 0) {
    report_error("kernel", fmt::format("kernel = {} is even", options.integer("kernel")),
             fmt::format("use {}", options.integer("kernel") + 1));
  }
  const std::vector<std::int64_t> stages = options.integers("stages");
  if (stages.empty() || stages.size() > 10 || stages == std::vector<std::int64_t>{1}) {
    report_error("stages",
             fmt::format("stages = {} must give at least one block, in up to 10 stages",
                         options.literal("stages").brief()),
             "write, for example, stages = [3, 3, 3, 3]");
  }
}

class Discriminator : public Model {
 public:
  static ModelSpec spec() {
    using enum OptionKind;
    return {.type = "asgan_discriminator",
            .help = "ASGAN's discriminator, a residual network over frames of features",
            .options = options_with(
                {{"width", integer, "Of the hidden layers", 512, between(1, most_channels)},
                 {"kernel", integer, "Of the convolutions", 5, between(1, 63)},
                 {"stages", integers,
                  "How many signals have each length, the input included; each stage halves it",
                  Literal::List{3, 3, 3, 3}, between(1, 16)},
                 {"group", integer, "Items whose spread it sees; a larger batch must be a multiple",
                  4, at_least(1)}}),
            .methods = {{"forward",
                         "Judges a batch",
                         {{"features", "[batch, frames, feature_size]"}},
                         {{"logits", "[batch, 1]"},
                          {"hidden", "A list of each block's result, then the head's input"}}}},
            .check = check_discriminator,
            .collective = true};
  }

  Discriminator(const Options& options, const Random& random)
      : frames_(options.integer("frames")),
        feature_size_(options.integer("feature_size")),
        feature_mean_(options.number("feature_mean")),
        feature_scale_(options.number("feature_scale")),
        group_(options.integer("group")),
        head_gain_(options.flag("equalized") ? std::numbers::sqrt2 : 1) {
    const Scope scope(*this, random);
    const std::int64_t width = options.integer("width");
    const std::vector<std::int64_t> stages = options.integers("stages");
    std::int64_t frames = frames_;
    for (std::size_t stage = 0; stage < stages.size(); ++stage) {
      if (stage > 0) frames = (frames + 1) / 2;
      for (std::int64_t place = stage == 0 ? 1 : 0; place < stages[stage]; ++place) {
        blocks_.emplace_back(scope / "layers" / std::ssize(blocks_), options,
                             blocks_.empty() ? feature_size_ : width, /*halves=*/place == 0);
      }
    }
    const bool equalized = options.flag("equalized");
    const std::int64_t kernel = options.integer("kernel");
    head_ = {{scope / "head" / "conv",
              {width, width + 1, kernel},
              {.equalized = equalized, .fan_in = width * kernel}},
             {scope / "head" / "fc", {width, width * frames}, {.equalized = equalized}},
             {scope / "head" / "out", {1, width}, {.equalized = equalized}}};
  }

  void call(MethodCall& call) override {
    Tensor signal = (checked(call.ports.in("features")) - feature_mean_) / feature_scale_;
    std::vector<Tensor> hidden;
    for (const DiscriminatorBlock& block : blocks_) hidden.push_back(signal = block(signal));
    hidden.push_back(with_batch_deviation(signal.transpose(1, 2), group_).transpose(1, 2));
    signal = activated(clipped(convolved(hidden.back(), head_[0])));
    signal = activated(head_[1].linear(signal.transpose(1, 2).flatten(1)));
    call.ports.out("logits", head_[2].linear(signal));
    call.ports.out("hidden", hidden);
  }

 private:
  [[nodiscard]] Tensor activated(const Tensor& signal) const {
    return head_gain_ * at::leaky_relu(signal, leaky_slope);
  }

  [[nodiscard]] Tensor checked(const Value& value) const {
    const Tensor features = value.tensor();
    if (features.dim() == 3 && features.size(1) == frames_ && features.size(2) == feature_size_)
      return features;
    throw InputError(fmt::format(
        "the model takes features [batch, {}, {}], but got {}; {}", frames_, feature_size_,
        value.describe(),
        features.dim() == 3 && !value.is_audio()
            ? fmt::format("give it frames = {} and feature_size = {}, or change the features",
                          features.size(1), features.size(2))
            : "compute frames of features first"));
  }

  std::int64_t frames_;
  std::int64_t feature_size_;
  double feature_mean_;
  double feature_scale_;
  std::int64_t group_;
  double head_gain_;
  std::vector<DiscriminatorBlock> blocks_;
  std::vector<EqualizedWeights> head_;
};

const Register<Discriminator> discriminator_type;

}  // namespace
}  // namespace flowrun::asgan
