#include "nodes/models/encodec/seanet.h"

#include <cmath>

#include "nodes/layers/conv.h"
#include "nodes/layers/group_norm.h"
#include "nodes/layers/lstm.h"

namespace flowrun {
namespace {

constexpr PreActivation after_elu = {.elu = true};

ConvWeightSettings seanet_weights(const SeanetSettings& settings, double gain) {
  return {.weight_norm = settings.norm == SeanetSettings::Norm::weight,
          .initial_gain = settings.unit_gain ? std::optional(gain) : std::nullopt};
}

std::optional<GroupNorm> output_norm(const Scope& scope, const SeanetSettings& settings,
                                     std::int64_t channels) {
  if (settings.norm != SeanetSettings::Norm::time_group) return std::nullopt;
  return GroupNorm(scope / "norm", 1, channels);
}

/// A convolution that gives ceil(length / stride) frames, and its norm.
class SeanetConv : public Layer {
 public:
  SeanetConv(const Scope& scope, const SeanetSettings& settings, const Conv1dSettings& conv,
             double gain = 1)
      : conv_(scope / "conv" / "conv", padded(settings, conv, gain)),
        norm_(output_norm(scope / "conv", settings, conv.out)) {
    declare(norm_ ? conv_.timing().then(norm_->timing()) : conv_.timing());
  }

  [[nodiscard]] Tensor plus(const Tensor& input, const Tensor& addend) const {
    return norm_ ? norm_->consume(conv_(input), addend) : conv_.plus(input, addend);
  }

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override {
    return norm_ ? norm_->to_onnx(conv_.to_onnx(input)) : conv_.to_onnx(input);
  }

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& /*call*/) const override {
    return norm_ ? plus(input.tensor(), {}) : conv_.apply(input, {});
  }

 private:
  static Conv1dSettings padded(const SeanetSettings& settings, Conv1dSettings conv, double gain) {
    const std::int64_t overhang = ((conv.kernel - 1) * conv.dilation) + 1 - conv.stride;
    const std::int64_t right = settings.causal ? 0 : overhang / 2;
    conv.padding = {.left = overhang - right, .right = right, .mode = settings.padding};
    conv.whole_frames = true;
    conv.weights = seanet_weights(settings, gain);
    return conv;
  }

  Conv1d conv_;
  std::optional<GroupNorm> norm_;
};

/// A transposed convolution that halves the width and gives length * ratio samples, and its norm.
class SeanetUpsample : public Layer {
 public:
  SeanetUpsample(const Scope& scope, const SeanetSettings& settings, std::int64_t width,
                 std::int64_t ratio)
      : cut_(cut_of(settings, ratio)),
        conv_(scope / "convtr" / "convtr", {.before = after_elu,
                                            .in = width,
                                            .out = width / 2,
                                            .kernel = 2 * ratio,
                                            .stride = ratio,
                                            .cut = cut_,
                                            .weights = seanet_weights(settings, 1)}),
        norm_(output_norm(scope / "convtr", settings, width / 2)) {
    declare(norm_ ? conv_.timing().then(norm_->timing()) : conv_.timing());
  }

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override {
    if (!norm_) return conv_.to_onnx(input);
    return norm_->to_onnx(conv_.cut_to(input, {}))
        .slice(2, cut_.left, cut_.right > 0 ? -cut_.right : INT64_MAX);
  }

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& /*call*/) const override {
    if (!norm_) return conv_.apply(input, {});
    // A norm also sees the samples that are cut.
    const Tensor whole = norm_->consume(conv_.cut_to(input.tensor(), {}));
    return whole.slice(-1, cut_.left, whole.size(-1) - cut_.right);
  }

 private:
  static Cut cut_of(const SeanetSettings& settings, std::int64_t overhang) {
    const auto causal_right =
        static_cast<std::int64_t>(std::ceil(static_cast<double>(overhang) * settings.trim_right));
    const std::int64_t right = settings.causal ? causal_right : overhang / 2;
    return {overhang - right, right};
  }

  Cut cut_;
  ConvTranspose1d conv_;
  std::optional<GroupNorm> norm_;
};

class SeanetResidual : public Layer {
 public:
  SeanetResidual(const Scope& scope, const SeanetSettings& settings, std::int64_t width,
                 std::int64_t dilation)
      : narrow_(scope / "block" / 1, settings,
                {.before = after_elu,
                 .in = width,
                 .out = width / settings.compress,
                 .kernel = settings.residual_kernel_size,
                 .dilation = dilation},
                block_gain),
        widen_(scope / "block" / 3, settings,
               {.before = after_elu, .in = width / settings.compress, .out = width}, block_gain) {
    if (settings.conv_shortcut)
      shortcut_.emplace(scope / "shortcut", settings, Conv1dSettings{.in = width, .out = width});
    declare(scope, "residual_unit", narrow_.timing().then(widen_.timing()));
  }

  [[nodiscard]] OnnxValue to_onnx(const OnnxValue& input) const override {
    return widen_.to_onnx(narrow_.to_onnx(input))
        .op("Add", {shortcut_ ? shortcut_->to_onnx(input) : input});
  }

 protected:
  [[nodiscard]] Value forward(const Value& input, const LayerCall& /*call*/) const override {
    // Two statements, because the order of evaluation sets the order of the backward pass.
    const Tensor narrowed = narrow_.apply(input, {}).tensor();
    return input.with(
        widen_.plus(narrowed, shortcut_ ? (*shortcut_)(input.tensor()) : input.tensor()));
  }

 private:
  static constexpr double block_gain = 0.5;

  SeanetConv narrow_;
  SeanetConv widen_;
  std::optional<SeanetConv> shortcut_;
};

/// Appends layers, and names each by its place. An ELU takes a place of its own.
class SeanetBuilder {
 public:
  SeanetBuilder(const Scope& scope, const SeanetSettings& settings)
      : network(scope, "seanet"), scope_(scope / "model"), settings_(&settings) {}

  void conv(const Conv1dSettings& conv) {
    network.add(SeanetConv(next_place(conv.before.elu), *settings_, conv));
  }

  void upsample(std::int64_t width, std::int64_t ratio) {
    network.add(SeanetUpsample(next_place(/*follows_elu=*/true), *settings_, width, ratio));
  }

  void lstm(std::int64_t width) {
    if (!settings_->numbers_lstm) return;
    const Scope place = next_place(/*follows_elu=*/false);
    if (settings_->lstm_layers == 0) return;
    network.add(LstmLayer(place / "lstm", {.width = width,
                                           .layers = settings_->lstm_layers,
                                           .zero_biases = settings_->unit_gain,
                                           .skip = true}));
  }

  void residuals(std::int64_t width) {
    for (std::int64_t unit = 0, dilation = 1; unit < settings_->residual_layers; ++unit) {
      network.add(SeanetResidual(next_place(/*follows_elu=*/false), *settings_, width, dilation));
      dilation *= settings_->dilation_growth;
    }
  }

  Sequential network;

 private:
  Scope next_place(bool follows_elu) {
    place_ += follows_elu ? 2 : 1;
    return scope_ / (place_ - 1);
  }

  Scope scope_;
  const SeanetSettings* settings_;
  std::int64_t place_ = 0;
};

}  // namespace

Sequential seanet_encoder(const Scope& scope, const SeanetSettings& settings) {
  SeanetBuilder add(scope, settings);
  std::int64_t width = settings.filters;
  add.conv({.in = settings.channels, .out = width, .kernel = settings.kernel_size});
  for (const std::int64_t ratio : std::vector(settings.ratios.rbegin(), settings.ratios.rend())) {
    add.residuals(width);
    add.conv(
        {.before = after_elu, .in = width, .out = 2 * width, .kernel = 2 * ratio, .stride = ratio});
    width *= 2;
  }
  add.lstm(width);
  add.conv({.before = after_elu,
            .in = width,
            .out = settings.latent,
            .kernel = settings.last_kernel_size});
  return add.network;
}

Sequential seanet_decoder(const Scope& scope, const SeanetSettings& settings) {
  SeanetBuilder add(scope, settings);
  std::int64_t width = settings.filters * (std::int64_t{1} << settings.ratios.size());
  add.conv({.in = settings.latent, .out = width, .kernel = settings.kernel_size});
  add.lstm(width);
  for (const std::int64_t ratio : settings.ratios) {
    add.upsample(width, ratio);
    width /= 2;
    add.residuals(width);
  }
  add.conv({.before = after_elu,
            .in = width,
            .out = settings.channels,
            .kernel = settings.last_kernel_size});
  return add.network;
}

}  // namespace flowrun
