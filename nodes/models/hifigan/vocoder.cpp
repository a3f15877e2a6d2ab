#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>

#include "nodes/layers/conv_weights.h"
#include "nodes/layers/convolution.h"
#include "nodes/models/audio_input.h"
#include "runtime/registry.h"

namespace flowrun::hifigan {
namespace {

constexpr double vocoder_slope = 0.1;
constexpr double last_slope = 0.01;

/// Keeps the length.
class SameConvolution {
 public:
  SameConvolution(const Scope& scope, at::IntArrayRef shape, std::int64_t dilation = 1)
      : weights_(scope, shape, shape[0], {.weight_norm = true}),
        geometry_{.dilation = dilation,
                  .padding = {shape[2] / 2 * dilation, shape[2] / 2 * dilation}} {}

  Tensor operator()(const Tensor& signal, const Tensor& addend = {}) const {
    return convolve_1d(signal, weights_.weight(), weights_.bias(), geometry_, {.addend = addend});
  }

 private:
  ConvWeights weights_;
  Conv1dGeometry geometry_;
};

class ResidualBlock {
 public:
  ResidualBlock(const Scope& scope, std::int64_t width, std::int64_t kernel,
                const std::vector<std::int64_t>& dilations) {
    for (const std::int64_t dilation : dilations) {
      const std::int64_t unit = std::ssize(units_);
      units_.push_back({{scope / "convs1" / unit, {width, width, kernel}, dilation},
                        {scope / "convs2" / unit, {width, width, kernel}}});
    }
  }

  Tensor operator()(Tensor signal) const {
    for (const auto& [dilated, plain] : units_) {
      const Tensor inner = dilated(at::leaky_relu(signal, vocoder_slope));
      signal = plain(at::leaky_relu(inner, vocoder_slope), signal);
    }
    return signal;
  }

 private:
  struct Unit {
    SameConvolution dilated;
    SameConvolution plain;
  };

  std::vector<Unit> units_;
};

std::vector<std::int64_t> upsampling_kernels(const Options& options) {
  if (options.has("kernels")) return options.integers("kernels");
  std::vector<std::int64_t> kernels = options.integers("ratios");
  for (std::int64_t& kernel : kernels) kernel *= 2;
  return kernels;
}

void check_vocoder(const Options& options, const std::vector<std::string>& /*wires*/,
                   const ReportError& report_error) {
  const std::vector<std::int64_t> ratios = options.integers("ratios");
  if (ratios.size() > 8) {
    report_error("ratios", "there are more than 8 ratios", "use fewer and larger ones");
  } else if (options.integer("width") >> ratios.size() == 0) {
    report_error("width",
             fmt::format("width = {} cannot be halved {} times", options.integer("width"),
                         ratios.size()),
             fmt::format("use {} or more", 1 << ratios.size()));
  }
  if (!std::ranges::equal(upsampling_kernels(options), ratios, std::greater_equal())) {
    report_error("kernels",
             fmt::format("kernels = {} does not fit ratios = {}", options.literal("kernels").str(),
                         options.literal("ratios").str()),
             "give one for each ratio and no smaller than it, or leave 'kernels' out");
  }
  const std::vector<std::int64_t> kernels = options.integers("block_kernels");
  if (kernels.empty() || std::ranges::any_of(kernels, [](auto size) { return size % 2 == 0; })) {
    report_error("block_kernels", "block_kernels must be one or more odd numbers",
             "write, for example, block_kernels = [3, 7, 11]");
  }
}

class Vocoder : public Model {
 public:
  static ModelSpec spec() {
    using enum OptionKind;
    ModelSpec spec = {
        .type = "hifigan",
        .help = "The HiFi-GAN vocoder, which turns frames of features into mono audio",
        .options = {model_rate_option(16'000),
                    {"feature_size", integer, "The numbers in a frame", 128, between(1, 8192)},
                    {"width", integer, "Of the first layer; each ratio halves it", 512,
                     between(1, 8192)},
                    {"ratios", integers, "The strides; their product is the samples in a frame",
                     Literal::List{10, 4, 2, 2}, between(1, 64)},
                    {.name = "kernels",
                     .kind = integers,
                     .help = "The kernel for each ratio; twice the ratio when left out",
                     .range = between(1, 256),
                     .optional = true},
                    {"block_kernels", integers, "One residual block for each, after each ratio",
                     Literal::List{3, 7, 11}, between(1, 63)},
                    {"dilations", integers, "Of the units in a residual block",
                     Literal::List{1, 3, 5}, between(1, 64)}},
        .methods = {{"forward",
                     "Makes audio",
                     {{"features", "[batch, feature_size, frames]"}},
                     {{"audio", "[batch, 1, samples]"}}}},
        .check = check_vocoder};
    for (OptionSpec& option : spec.options) option.of_weights = true;
    return spec;
  }

  Vocoder(const Options& options, const Random& random)
      : rate_(options.integer("sample_rate")),
        feature_size_(options.integer("feature_size")),
        first_(Scope(*this, random) / "conv_pre", {options.integer("width"), feature_size_, 7}),
        last_(Scope(*this, random) / "conv_post",
              {1, options.integer("width") >> options.integers("ratios").size(), 7}) {
    const Scope scope(*this, random);
    const std::vector<std::int64_t> kernels = upsampling_kernels(options);
    std::int64_t width = options.integer("width");
    std::int64_t blocks = 0;
    for (const std::int64_t ratio : options.integers("ratios")) {
      const std::int64_t index = std::ssize(stages_);
      const std::int64_t overhang = kernels[index] - ratio;
      stages_.push_back(
          {.weights = ConvWeights(scope / "ups" / index, {width, width / 2, kernels[index]},
                                  width / 2, {.weight_norm = true}),
           .stride = ratio,
           .cut = {overhang / 2, overhang - (overhang / 2)}});
      width /= 2;
      for (const std::int64_t kernel : options.integers("block_kernels")) {
        stages_.back().blocks.emplace_back(scope / "resblocks" / blocks++, width, kernel,
                                           options.integers("dilations"));
      }
    }
  }

  void call(MethodCall& call) override {
    const Value& features = call.ports.in("features");
    if (features.tensor().dim() != 3 || features.tensor().size(1) != feature_size_) {
      throw InputError(fmt::format(
          "the vocoder takes features [batch, {}, frames], but got {}; use a vocoder that was "
          "trained on these features, or set its feature_size",
          feature_size_, features.describe()));
    }
    Tensor signal = first_(features.tensor());
    for (const auto& [weights, stride, cut, blocks] : stages_) {
      const Tensor longer = convolve_transposed_1d(at::leaky_relu(signal, vocoder_slope),
                                                   weights.weight(), weights.bias(), stride, cut);
      signal = blocks.front()(longer);
      for (std::size_t block = 1; block < blocks.size(); ++block)
        signal = signal + blocks[block](longer);
      signal = signal / std::ssize(blocks);
    }
    const Tensor audio = last_(at::leaky_relu(signal, last_slope)).to(at::kFloat).tanh();
    call.ports.out("audio", {audio, {.rate = rate_}});
  }

 private:
  struct Stage {
    ConvWeights weights;
    std::int64_t stride;
    Cut cut;
    std::vector<ResidualBlock> blocks = {};
  };

  std::int64_t rate_;
  std::int64_t feature_size_;
  SameConvolution first_;
  std::vector<Stage> stages_;
  SameConvolution last_;
};

const Register<Vocoder> vocoder_type;

}  // namespace
}  // namespace flowrun::hifigan
