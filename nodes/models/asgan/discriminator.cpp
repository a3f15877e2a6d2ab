#include <ATen/ATen.h>
#include <fmt/format.h>

#include <numbers>

#include "nodes/layers/batch_deviation.h"
#include "nodes/models/asgan/common.h"
#include "nodes/models/asgan/spec.h"
#include "runtime/registry.h"

namespace flowrun::asgan {
namespace {

/// Keeps 16-bit values far from overflowing.
Tensor clipped(const Tensor& signal) { return at::hardtanh(signal, -256, 256); }

class DiscriminatorBlock {
 public:
  DiscriminatorBlock(const Scope& scope, const Options& options, std::int64_t in, bool halves)
      : stride_(halves ? 2 : 1),
        first_(frame_convolution(scope / "conv0", options,
                                 {.in = in, .out = in, .kernel = options.integer("kernel")})),
        second_(frame_convolution(scope / "conv1", options,
                                  {.in = in,
                                   .out = options.integer("width"),
                                   .kernel = options.integer("kernel"),
                                   .stride = stride_})),
        skip_(frame_convolution(
            scope / "skip", options,
            {.in = in, .out = options.integer("width"), .weights = {.bias = false}})),
        resampler_(scope / "resampler", unchanged, {stride_, halves ? 0.5 : 1}) {
    // Only so that published weights load.
    if (halves) static_cast<void>(Resampler(scope / "lpf", unchanged, unchanged));
  }

  Tensor operator()(const Tensor& signal) const {
    const Tensor inner = at::leaky_relu(clipped(first_.over_frames(signal)), leaky_slope);
    const Tensor outer = at::leaky_relu(clipped(second_.over_frames(inner)), leaky_slope);
    return std::numbers::sqrt2 *
           (outer + skip_.over_frames(stride_ > 1 ? resampler_.down(signal) : signal));
  }

 private:
  static constexpr Resampler::Filter unchanged = {.cutoff = 1};

  std::int64_t stride_;
  Conv1d first_;
  Conv1d second_;
  Conv1d skip_;
  Resampler resampler_;
};

class Discriminator : public Model {
 public:
  static ModelSpec spec() { return discriminator_spec(); }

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
    const std::int64_t kernel = options.integer("kernel");
    head_conv_ = frame_convolution(
        scope / "head" / "conv", options,
        {.in = width + 1, .out = width, .kernel = kernel, .weights = {.fan_in = width * kernel}});
    head_.emplace_back(scope / "head" / "fc", width * frames, width, style_weights(options));
    head_.emplace_back(scope / "head" / "out", width, 1, style_weights(options));
  }

  void call(MethodCall& call) override {
    Tensor signal = (checked(call.ports.in("features")) - feature_mean_) / feature_scale_;
    std::vector<Tensor> hidden;
    for (const DiscriminatorBlock& block : blocks_) hidden.push_back(signal = block(signal));
    hidden.push_back(
        with_batch_deviation(signal.transpose(1, 2), group_, call.share).transpose(1, 2));
    signal = activated(clipped(head_conv_.value().over_frames(hidden.back())));
    signal = activated(head_[0](signal.transpose(1, 2).flatten(1)));
    call.ports.out("logits", head_[1](signal));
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
  std::optional<Conv1d> head_conv_;
  std::vector<Linear> head_;
};

const Register<Discriminator> discriminator_type;

}  // namespace
}  // namespace flowrun::asgan
