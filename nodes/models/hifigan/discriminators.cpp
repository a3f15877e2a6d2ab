#include <ATen/ATen.h>
#include <fmt/format.h>

#include <array>
#include <numeric>

#include "nodes/layers/conv.h"
#include "nodes/layers/conv_weights.h"
#include "nodes/models/audio_input.h"
#include "nodes/models/critic_parts.h"
#include "nodes/models/hifigan/spec.h"
#include "runtime/registry.h"

namespace flowrun::hifigan {
namespace {

constexpr double judge_slope = 0.1;

Conv2d along_rows(const Scope& scope, Conv2dSettings conv) {
  conv.geometry.padding = {0, conv.kernel[1] / 2};
  conv.stores_transposed = true;
  conv.weights = {.weight_norm = true};
  return {scope, conv};
}

class MultiPeriodDiscriminator : public Model {
 public:
  static ModelSpec spec() { return multi_period_spec(); }

  MultiPeriodDiscriminator(const Options& options, const Random& random)
      : channels_(options.integer("channels")),
        periods_(options.integers("periods")),
        always_pads_(options.flag("always_pad")),
        normalizes_(options.flag("normalize")),
        omitted_(options.text("omit")) {
    while (networks_.size() < periods_.size()) {
      const Scope scope = Scope(*this, random) / "discriminators" / std::ssize(networks_);
      std::vector<Conv2d>& layers = networks_.emplace_back();
      std::int64_t in = channels_;
      for (const std::int64_t out : options.integers("widths")) {
        layers.push_back(along_rows(scope / "convs" / std::ssize(layers),
                                    {.in = in,
                                     .out = out,
                                     .kernel = {1, 5},
                                     .geometry = {.stride = {1, strides.at(layers.size())}},
                                     .leaky_slope = judge_slope}));
        in = out;
      }
      layers.push_back(along_rows(scope / "conv_post", {.in = in, .out = 1, .kernel = {1, 3}}));
    }
  }

  void call(MethodCall& call) override {
    Tensor audio = audio_input(call.ports.in("audio"), channels_, /*rate=*/{});
    if (normalizes_) audio = peak_normalized(audio);
    std::vector<Tensor> logits;
    std::vector<Tensor> features;
    for (std::size_t network = 0; network < networks_.size(); ++network) {
      const std::int64_t period = periods_[network];
      const std::int64_t missing = period - (audio.size(2) % period);
      const Padding padding{.right = always_pads_ ? missing : missing % period,
                            .mode = Padding::Mode::reflect};
      // Time runs along the rows here, which is where the tuned kernels are fast.
      Tensor rows = pad_ends(audio, padding).unflatten(2, {-1, period}).transpose(2, 3);
      for (const Conv2d& layer : networks_[network]) {
        rows = layer(rows);
        const bool is_omitted = (omitted_ == "first" && &layer == &networks_[network].front()) ||
                                (omitted_ == "logits" && &layer == &networks_[network].back());
        if (!is_omitted) features.push_back(rows);
      }
      logits.push_back(rows.transpose(2, 3).flatten(1));
    }
    call.ports.out("logits", logits);
    call.ports.out("features", features);
  }

 private:
  static constexpr std::array<std::int64_t, period_layers> strides = {3, 3, 3, 3, 1};

  std::int64_t channels_;
  std::vector<std::int64_t> periods_;
  bool always_pads_;
  bool normalizes_;
  std::string omitted_;
  std::vector<std::vector<Conv2d>> networks_;
};

struct ScaleLayerShape {
  std::int64_t kernel;
  std::int64_t stride;
  std::int64_t groups;
};

Conv1d scale_layer(const Scope& scope, std::int64_t in, std::int64_t out, ScaleLayerShape shape,
                   bool spectral_norm) {
  return {scope,
          {.in = in,
           .out = out,
           .kernel = shape.kernel,
           .stride = shape.stride,
           .groups = std::gcd(shape.groups, std::gcd(in, out)),
           .padding = same_padding(shape.kernel),
           .weights = {.weight_norm = !spectral_norm, .spectral_norm = spectral_norm},
           .winograd = true}};
}

class MultiScaleDiscriminator : public Model {
 public:
  static ModelSpec spec() { return multi_scale_spec(); }

  MultiScaleDiscriminator(const Options& options, const Random& random)
      : channels_(options.integer("channels")) {
    for (std::int64_t scale = 0; scale < options.integer("scales"); ++scale) {
      const Scope scope = Scope(*this, random) / "discriminators" / scale;
      std::vector<Conv1d>& layers = networks_.emplace_back();
      std::int64_t in = channels_;
      for (const std::int64_t out : options.integers("widths")) {
        layers.push_back(scale_layer(scope / "convs" / std::ssize(layers), in, out,
                                     shapes.at(layers.size()), scale == 0));
        in = out;
      }
      layers.push_back(
          scale_layer(scope / "conv_post", in, 1, ScaleLayerShape{3, 1, 1}, scale == 0));
    }
  }

  /// Its buffers follow the weights, and not the items.
  [[nodiscard]] PaddingUse padding_use(const MethodCall& /*call*/) const override {
    return PaddingUse::apart;
  }

  void call(MethodCall& call) override {
    Tensor audio = audio_input(call.ports.in("audio"), channels_, /*rate=*/{});
    std::vector<Tensor> logits;
    std::vector<Tensor> features;
    for (const std::vector<Conv1d>& layers : networks_) {
      if (!logits.empty()) audio = at::avg_pool1d(audio, 4, 2, 2);
      Tensor signal = audio;
      for (const Conv1d& layer : layers) {
        signal = layer(signal, call);
        if (&layer != &layers.back()) signal = at::leaky_relu(signal, judge_slope);
        features.push_back(signal);
      }
      logits.push_back(signal.flatten(1));
    }
    call.ports.out("logits", logits);
    call.ports.out("features", features);
  }

 private:
  static constexpr std::array<ScaleLayerShape, scale_layers> shapes = {
      {{15, 1, 1}, {41, 2, 4}, {41, 2, 16}, {41, 4, 16}, {41, 4, 16}, {41, 1, 16}, {5, 1, 1}}};

  std::int64_t channels_;
  std::vector<std::vector<Conv1d>> networks_;
};

const Register<MultiPeriodDiscriminator> multi_period_type;
const Register<MultiScaleDiscriminator> multi_scale_type;

}  // namespace
}  // namespace flowrun::hifigan
