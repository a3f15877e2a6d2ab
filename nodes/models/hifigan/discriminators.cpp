#include <ATen/ATen.h>
#include <fmt/format.h>

#include <array>
#include <numeric>
#include <variant>

#include "nodes/layers/conv_weights.h"
#include "nodes/layers/convolution.h"
#include "nodes/layers/spectral_norm.h"
#include "nodes/models/audio_input.h"
#include "runtime/registry.h"

namespace flowrun::hifigan {
namespace {

constexpr double judge_slope = 0.1;

/// Both have the ports of `ms_stft_discriminator`, so that one can stand in for another.
ModelSpec judge_spec(ModelSpec spec) {
  spec.options.insert(spec.options.begin(), model_channels_option());
  for (OptionSpec& option : spec.options) option.of_weights = true;
  spec.methods = {{"forward",
                   "Judges a batch",
                   {{"audio", "[batch, channels, samples]"}},
                   {{"logits", "A list with one map for each network"},
                    {"features", "A list of all networks' layers' outputs, the logits included"}}}};
  spec.audio_needs = [](const Options& options) {
    return AudioNeeds{.channels = options.integer("channels")};
  };
  return spec;
}

void check_layer_count(const Options& options, std::size_t count, const ReportError& report_error) {
  if (options.integers("widths").size() == count) return;
  report_error(
      "widths",
      fmt::format("widths = {} does not have {} numbers", options.literal("widths").brief(), count),
      "give one for each hidden layer");
}

class MultiPeriodDiscriminator : public Model {
 public:
  static ModelSpec spec() {
    return judge_spec(
        {.type = "multi_period_discriminator",
         .help = "Judges audio with one network for each period, which sees every n-th sample",
         .options = {{"periods", OptionKind::integers, "In samples", Literal::List{2, 3, 5, 7, 11},
                      between(1, 1024)},
                     {"widths", OptionKind::integers, "Of the five hidden layers",
                      Literal::List{32, 128, 512, 1024, 1024}, between(1, 8192)}},
         .check = [](const Options& options, const auto& /*wires*/, const ReportError& report_error) {
           check_layer_count(options, strides.size(), report_error);
           if (options.integers("periods").empty())
             report_error("periods", "'periods' is empty", "list at least one, such as [2]");
         }});
  }

  MultiPeriodDiscriminator(const Options& options, const Random& random)
      : channels_(options.integer("channels")), periods_(options.integers("periods")) {
    while (networks_.size() < periods_.size()) {
      const Scope scope = Scope(*this, random) / "discriminators" / std::ssize(networks_);
      std::vector<ConvWeights>& layers = networks_.emplace_back();
      std::int64_t in = channels_;
      for (const std::int64_t out : options.integers("widths")) {
        layers.push_back(
            {scope / "convs" / std::ssize(layers), {out, in, 5, 1}, out, {.weight_norm = true}});
        in = out;
      }
      layers.push_back({scope / "conv_post", {1, in, 3, 1}, 1, {.weight_norm = true}});
    }
  }

  void call(MethodCall& call) override {
    const Tensor audio = audio_input(call.ports.in("audio"), channels_, /*rate=*/{});
    std::vector<Tensor> logits;
    std::vector<Tensor> features;
    for (std::size_t network = 0; network < networks_.size(); ++network) {
      const std::int64_t period = periods_[network];
      const Padding padding{.right = (period - (audio.size(2) % period)) % period,
                            .mode = Padding::Mode::reflect};
      // Time runs along the rows here, which is where the tuned kernels are fast.
      Tensor rows = pad_ends(audio, padding).unflatten(2, {-1, period}).transpose(2, 3);
      for (std::size_t layer = 0; layer < networks_[network].size(); ++layer) {
        const ConvWeights& weights = networks_[network][layer];
        const Tensor weight = weights.weight().transpose(2, 3);
        const bool hidden = layer < strides.size();
        rows = convolve_2d(
            rows, weight, weights.bias(),
            {.stride = {1, hidden ? strides[layer] : 1}, .padding = {0, weight.size(3) / 2}},
            hidden ? std::optional(judge_slope) : std::nullopt);
        features.push_back(rows);
      }
      logits.push_back(rows.transpose(2, 3).flatten(1));
    }
    call.ports.out("logits", logits);
    call.ports.out("features", features);
  }

 private:
  static constexpr std::array<std::int64_t, 5> strides = {3, 3, 3, 3, 1};

  std::int64_t channels_;
  std::vector<std::int64_t> periods_;
  std::vector<std::vector<ConvWeights>> networks_;
};

struct ScaleLayerShape {
  std::int64_t kernel;
  std::int64_t stride;
  std::int64_t groups;
};

class ScaleLayer {
 public:
  ScaleLayer(const Scope& scope, std::int64_t in, std::int64_t out, ScaleLayerShape shape,
             bool spectral_norm)
      : geometry_{.stride = shape.stride,
                  .padding = {shape.kernel / 2, shape.kernel / 2},
                  .groups = std::gcd(shape.groups, std::gcd(in, out))},
        weights_(make_weights(scope, {out, in / geometry_.groups, shape.kernel}, spectral_norm)) {}

  Tensor operator()(const Tensor& signal, bool training) const {
    if (const auto* spectral = std::get_if<SpectralNormWeights>(&weights_))
      return convolve_1d(signal, spectral->weight(training), spectral->bias(), geometry_);
    const auto& weights = std::get<ConvWeights>(weights_);
    return convolve_1d(signal, weights.weight(), weights.bias(), geometry_);
  }

 private:
  using Weights = std::variant<ConvWeights, SpectralNormWeights>;

  static Weights make_weights(const Scope& scope, at::IntArrayRef shape, bool spectral_norm) {
    if (spectral_norm) return SpectralNormWeights(scope, shape);
    return ConvWeights(scope, shape, shape[0], {.weight_norm = true});
  }

  Conv1dGeometry geometry_;
  Weights weights_;
};

class MultiScaleDiscriminator : public Model {
 public:
  static ModelSpec spec() {
    return judge_spec(
        {.type = "multi_scale_discriminator",
         .help = "Judges audio with one network for each scale, which halves the rate",
         .options = {{"scales", OptionKind::integer,
                      "Networks; the first has spectral norm, the others weight norm", 3,
                      between(1, 8)},
                     {"widths", OptionKind::integers, "Of the seven hidden layers",
                      Literal::List{128, 128, 256, 512, 1024, 1024, 1024}, between(1, 8192)}},
         .check = [](const Options& options, const auto& /*wires*/, const ReportError& report_error) {
           check_layer_count(options, shapes.size(), report_error);
         }});
  }

  MultiScaleDiscriminator(const Options& options, const Random& random)
      : channels_(options.integer("channels")) {
    for (std::int64_t scale = 0; scale < options.integer("scales"); ++scale) {
      const Scope scope = Scope(*this, random) / "discriminators" / scale;
      std::vector<ScaleLayer>& layers = networks_.emplace_back();
      std::int64_t in = channels_;
      for (const std::int64_t out : options.integers("widths")) {
        layers.emplace_back(scope / "convs" / std::ssize(layers), in, out, shapes.at(layers.size()),
                            scale == 0);
        in = out;
      }
      layers.emplace_back(scope / "conv_post", in, 1, ScaleLayerShape{3, 1, 1}, scale == 0);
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
    for (const std::vector<ScaleLayer>& layers : networks_) {
      if (!logits.empty()) audio = at::avg_pool1d(audio, 4, 2, 2);
      Tensor signal = audio;
      for (const ScaleLayer& layer : layers) {
        signal = layer(signal, call.training && !call.again);
        if (&layer != &layers.back()) signal = at::leaky_relu(signal, judge_slope);
        features.push_back(signal);
      }
      logits.push_back(signal.flatten(1));
    }
    call.ports.out("logits", logits);
    call.ports.out("features", features);
  }

 private:
  static constexpr std::array<ScaleLayerShape, 7> shapes = {
      {{15, 1, 1}, {41, 2, 4}, {41, 2, 16}, {41, 4, 16}, {41, 4, 16}, {41, 1, 16}, {5, 1, 1}}};

  std::int64_t channels_;
  std::vector<std::vector<ScaleLayer>> networks_;
};

const Register<MultiPeriodDiscriminator> multi_period_type;
const Register<MultiScaleDiscriminator> multi_scale_type;

}  // namespace
}  // namespace flowrun::hifigan
