#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>
#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include "nodes/layers/full_precision.h"
#include "nodes/models/asgan/common.h"
#include "nodes/models/asgan/fourier_input.h"
#include "nodes/models/asgan/spec.h"
#include "runtime/batch_share.h"
#include "runtime/registry.h"

namespace flowrun::asgan {
namespace {

std::vector<Linear> mapping_layers(const Scope& scope, const Options& options) {
  const std::int64_t out = options.integer("w_size");
  std::vector<Linear> layers;
  for (std::int64_t layer = 0; layer <= options.integer("mapping_layers"); ++layer) {
    const Scope place = scope / (2 * layer);
    const std::int64_t in = layer == 0 ? options.integer("z_size") : out;
    const double bound = 1 / std::sqrt(in);
    ConvWeightSettings settings =
        style_weights(options, {.lr_scale = options.number("mapping_lr_scale")});
    if (!settings.equalized && in == out) {
      settings.initial_weight =
          place.random("weight").uniform({out, in}, -bound, bound) + at::eye(out);
    } else if (!settings.equalized) {
      settings.initial_bias = place.random("bias").uniform({out}, -bound, bound);
    }
    layers.emplace_back(place, in, out, settings);
  }
  return layers;
}

/// A convolution whose input channels the style scales. Scaling the signal instead of the weight
/// lets all items share one convolution.
class StyledConvolution {
 public:
  StyledConvolution(const Scope& scope, const Options& options, at::IntArrayRef shape)
      : affine_(scope / "affine", options.integer("w_size"), shape[1],
                style_weights(options, {.initial_bias = at::ones({shape[1]})})),
        conv_(frame_convolution(scope / "conv", options,
                                {.in = shape[1], .out = shape[0], .kernel = shape[2]})),
        mean_square_(scope.buffer("norm_ema", at::ones({}))),
        magnitude_rate_(options.number("magnitude_rate")) {}

  /// Each item's kernel has unit norm for each output channel.
  [[nodiscard]] Tensor demodulated(const Tensor& signal, const Tensor& w,
                                   const LayerCall& call) const {
    Tensor style;
    Tensor weight;
    Tensor demodulation;
    {
      const FullPrecision full_precision;
      style = affine_(w);
      // Demodulation cancels this factor, so each rank can take its own.
      style = style * style.square().mean().rsqrt();
      const Tensor& stored = conv_.weights().stored_weight();
      const Tensor energies = stored.square().sum(2);
      const Tensor totals = energies.sum(1, /*keepdim=*/true);
      weight = stored * totals.rsqrt().unsqueeze(2);
      const double least = 1e-8 / static_cast<double>(stored[0].numel());
      demodulation = (precise_linear(style.square(), energies / totals) + least).rsqrt();
    }
    const Tensor input = signal * (style * input_gain(signal, call)).unsqueeze(1);
    const Tensor output =
        convolve_1d(input.transpose(1, 2), weight, {}, {.padding = same_padding(weight.size(2))},
                    {.winograd = true});
    return at::addcmul(conv_.weights().bias(), output.transpose(1, 2), demodulation.unsqueeze(1));
  }

  /// For a kernel of 1.
  [[nodiscard]] Tensor modulated(const Tensor& signal, const Tensor& w,
                                 const LayerCall& call) const {
    return conv_.over_frames(signal * (affine_(w) * input_gain(signal, call)).unsqueeze(1));
  }

 private:
  [[nodiscard]] Tensor input_gain(const Tensor& signal, const LayerCall& call) const {
    const at::NoGradGuard no_grad;
    if (call.training) {
      mean_square_.lerp_(call.share->mean(signal.to(at::kFloat).square().mean()), magnitude_rate_);
    }
    return mean_square_.rsqrt();
  }

  Linear affine_;
  Conv1d conv_;
  Tensor mean_square_;
  double magnitude_rate_;
};

class Generator : public Model {
 public:
  static ModelSpec spec() { return generator_spec(); }

  Generator(const Options& options, const Random& random)
      : Generator(options, read_layer_shapes(options), random) {}

  void call(MethodCall& call) override {
    if (call.method == "synthesize") {
      synthesize(checked_styles(call.ports.in("w")), call);
      return;
    }
    const Tensor w = mapped(call.ports.in("z"));
    call.ports.out("w", w);
    if (call.method == "forward") synthesize(w, call);
  }

 private:
  struct Stage {
    StyledConvolution convolution;
    Resampler resampler;
  };

  Generator(const Options& options, const std::vector<LayerShape>& shapes, const Random& random)
      : z_size_(options.integer("z_size")),
        w_size_(options.integer("w_size")),
        feature_mean_(options.number("feature_mean")),
        feature_scale_(options.number("feature_scale")),
        mapping_(mapping_layers(Scope(*this, random) / "W" / "fcs", options)),
        input_(Scope(*this, random) / "ff", options, shapes.front().frames),
        first_(frame_convolution(
            Scope(*this, random) / "preconv", options,
            {.in = options.integer("fourier_size"), .out = options.integer("fourier_size")})),
        head_(Scope(*this, random) / "head", options,
              {options.integer("feature_size"), shapes.back().channels, 1}) {
    const std::vector<double> cutoffs = layer_cutoffs(options);
    LayerShape before{.channels = options.integer("fourier_size"), .frames = shapes.front().frames};
    for (const LayerShape& shape : shapes) {
      const std::int64_t index = std::ssize(stages_);
      const Scope scope = Scope(*this, random) / "layers" / index;
      stages_.push_back({{scope, options, {shape.channels, before.channels, shape.kernel}},
                         {scope / "resampler",
                          {2 * shape.frames / before.frames, cutoffs[index]},
                          {2, cutoffs[index + 1]}}});
      before = shape;
    }
    // Only so that published weights load.
    const Resampler unused(Scope(*this, random) / "head" / "resampler", {}, {});
  }

  [[nodiscard]] Tensor mapped(const Value& z) const {
    if (!z.is_tensor() || z.tensor().dim() != 2 || z.tensor().size(1) != z_size_) {
      throw InputError(
          fmt::format("the model has z_size = {0}, but got {1}; wire normal([data.size, {0}])",
                      z_size_, z.describe()));
    }
    const FullPrecision full_precision;
    Tensor w = mapping_.front()(z.tensor());
    for (std::size_t layer = 1; layer < mapping_.size(); ++layer)
      w = mapping_[layer](at::leaky_relu(w, leaky_slope));
    return w;
  }

  [[nodiscard]] Tensor checked_styles(const Value& value) const {
    const Tensor w = value.tensor();
    const std::int64_t count = std::ssize(stages_) + 2;
    if ((w.dim() == 2 || (w.dim() == 3 && w.size(1) == count)) && w.size(-1) == w_size_) return w;
    throw InputError(
        fmt::format("the model takes styles [batch, {0}] or [batch, {1}, {0}], but got {2}",
                    w_size_, count, value.describe()));
  }

  void synthesize(const Tensor& w, MethodCall& call) const {
    std::int64_t styles_used = 0;
    const auto next_style = [&] { return w.dim() == 2 ? w : w.select(1, styles_used++); };
    std::vector<Tensor> hidden = {input_(next_style())};
    Tensor signal = first_.over_frames(hidden.front());
    for (const auto& [convolution, resampler] : stages_) {
      // The gain commutes with the filter and the leaky ReLU, and costs least at the low rate.
      signal = std::numbers::sqrt2 * convolution.demodulated(signal, next_style(), call);
      signal = resampler.down(at::leaky_relu(resampler.up(signal), leaky_slope));
      hidden.push_back(signal);
    }
    const Tensor features = head_.modulated(signal, next_style(), call).to(at::kFloat);
    call.ports.out("features", (features * (std::numbers::sqrt2 * feature_scale_)) + feature_mean_);
    call.ports.out("hidden", hidden);
  }

  std::int64_t z_size_;
  std::int64_t w_size_;
  double feature_mean_;
  double feature_scale_;
  std::vector<Linear> mapping_;
  FourierInput input_;
  Conv1d first_;
  std::vector<Stage> stages_;
  StyledConvolution head_;
};

const Register<Generator> generator_type;

}  // namespace
}  // namespace flowrun::asgan
