#include <ATen/ATen.h>

#include <array>

#include "nodes/image/color.h"
#include "nodes/image/node_parts.h"
#include "runtime/registry.h"
#include "runtime/transfer.h"

namespace flowrun {
namespace {

/// A change that an item gets with some probability.
class ImageAugmentation : public Node {
 public:
  explicit ImageAugmentation(const NodeSetup& setup) : options_(&setup.options) {}

  void run(Call& call) final {
    const bool changes = call.random().uniform() < options_->number("probability");
    const Tensor image = image_bytes(call.in("image"), channels());
    call.out("image", changes ? changed(image, call.random()) : image);
  }

 protected:
  static NodeSpec spec_with(std::string type, std::string help, std::vector<OptionSpec> options,
                            std::vector<std::string> spans = {}) {
    options.push_back(probability_option(1));
    return with_image_checks({.type = std::move(type),
                              .help = std::move(help),
                              .inputs = {{"image", "Bytes [channels, height, width]"}},
                              .outputs = per_item({{"image", "The result has the input's shape"}}),
                              .options = std::move(options),
                              .placement = Placement::data},
                             std::move(spans));
  }

  [[nodiscard]] const Options& options() const { return *options_; }
  [[nodiscard]] double draw(std::string_view span, Random& random) const {
    const Span ends = span_from(*options_, span);
    return random.uniform(ends[0], ends[1]);
  }

 private:
  /// 0 for any number.
  [[nodiscard]] virtual std::int64_t channels() const { return 0; }
  [[nodiscard]] virtual Tensor changed(Tensor image, Random& random) const = 0;

  const Options* options_;
};

class ColorJitterNode : public ImageAugmentation {
 public:
  using ImageAugmentation::ImageAugmentation;

  static NodeSpec spec() {
    return spec_with(
        "color_jitter", "Varies brightness, contrast, saturation and hue, in a random order.",
        {span_option("brightness", "The range of its factor", {0.6, 1.4}, between(0, 100)),
         span_option("contrast", "The range of its factor", {0.6, 1.4}, between(0, 100)),
         span_option("saturation", "The range of its factor", {0.8, 1.2}, between(0, 100)),
         span_option("hue", "The range of its shift, in turns", {-0.1, 0.1}, between(-0.5, 0.5))},
        {"brightness", "contrast", "saturation", "hue"});
  }

 private:
  [[nodiscard]] std::int64_t channels() const override { return 3; }

  [[nodiscard]] Tensor changed(Tensor image, Random& random) const override {
    using Change = std::pair<const char*, Tensor (*)(const Tensor&, double)>;
    std::array<Change, 4> changes = {{{"brightness", with_brightness},
                                      {"contrast", with_contrast},
                                      {"saturation", with_saturation},
                                      {"hue", with_hue_turned}}};
    for (std::int64_t left = std::ssize(changes); left > 0; --left) {
      std::swap(changes.at(random.below(left)), changes.at(left - 1));
      const auto& [option, change] = changes.at(left - 1);
      image = change(image, draw(option, random));
    }
    return image;
  }
};

class GrayscaleNode : public ImageAugmentation {
 public:
  using ImageAugmentation::ImageAugmentation;

  static NodeSpec spec() {
    return spec_with("grayscale", "Puts an image's luminance into all three channels.", {});
  }

 private:
  [[nodiscard]] std::int64_t channels() const override { return 3; }

  [[nodiscard]] Tensor changed(Tensor image, Random& /*random*/) const override {
    return luminance(image).expand_as(image);
  }
};

class GaussianBlurNode : public ImageAugmentation {
 public:
  using ImageAugmentation::ImageAugmentation;

  static NodeSpec spec() {
    return spec_with(
        "gaussian_blur", "Blurs an image as Pillow does.",
        {span_option("deviation",
                     "The blur's standard deviation is drawn from this range, in pixels", {0.1, 2},
                     between(0, 100))},
        {"deviation"});
  }

 private:
  [[nodiscard]] Tensor changed(Tensor image, Random& random) const override {
    return blurred(image, draw("deviation", random));
  }
};

class SolarizeNode : public ImageAugmentation {
 public:
  using ImageAugmentation::ImageAugmentation;

  static NodeSpec spec() {
    return spec_with("solarize", "Inverts the bright values of an image.",
                     {{"threshold", OptionKind::integer, "The lowest value that is inverted", 128,
                       between(0, 256)}});
  }

 private:
  [[nodiscard]] Tensor changed(Tensor image, Random& /*random*/) const override {
    return solarized(image, options().integer("threshold"));
  }
};

class NormalizeImageNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "normalize_image",
            .help =
                "Gives (value / 255 - mean) / deviation. Below `batch`, only bytes travel to the "
                "device.",
            .inputs = {{"image", "[channels, height, width] or a batch, from 0 to 255"}},
            .outputs = per_item({{"image", "float32; from -1 to 1 with the defaults"}}),
            .options = {{"mean", OptionKind::numbers, "One for all channels, or one for each",
                         Literal::List{0.5}},
                        {"deviation", OptionKind::numbers,
                         "Values are then divided by this: one number, or one for each channel",
                         Literal::List{0.5}, above(0)}}};
  }

  explicit NormalizeImageNode(const NodeSetup& setup)
      : mean_(by_channel(setup, "mean")), deviation_(by_channel(setup, "deviation")) {}

  void run(Call& call) override {
    const Tensor image = call.in("image").tensor();
    call.out("image", image.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true)
                          .sub_(to_device(mean_, image.device()))
                          .div_(to_device(deviation_, image.device())));
  }

 private:
  static Tensor by_channel(const NodeSetup& setup, const char* option) {
    return (at::tensor(setup.options.numbers(option), at::kDouble) * 255)
        .to(at::kFloat)
        .view({-1, 1, 1});
  }

  Tensor mean_;
  Tensor deviation_;
};

const Register<ColorJitterNode> color_jitter_type;
const Register<GrayscaleNode> grayscale_type;
const Register<GaussianBlurNode> gaussian_blur_type;
const Register<SolarizeNode> solarize_type;
const Register<NormalizeImageNode> normalize_image_type;

}  // namespace
}  // namespace flowrun
