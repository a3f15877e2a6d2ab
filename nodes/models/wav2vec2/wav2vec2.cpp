#include <ATen/ATen.h>
#include <fmt/format.h>

#include <map>

#include "nodes/audio/signal/items.h"
#include "nodes/models/audio_input.h"
#include "nodes/models/wav2vec2/network.h"
#include "runtime/registry.h"
#include "runtime/transfer.h"

namespace flowrun::wav2vec2 {
namespace {

void check_shape(const Options& options, const std::vector<std::string>& /*wires*/,
                 const ReportError& report_error) {
  const std::size_t convolutions = options.integers("conv_widths").size();
  if (convolutions == 0 || convolutions > 12 ||
      options.integers("conv_kernels").size() != convolutions ||
      options.integers("conv_strides").size() != convolutions) {
    report_error("conv_widths", "conv_widths, conv_kernels and conv_strides do not fit together",
             "give each one number for each of 1 to 12 convolutions");
  }
  for (const char* parts : {"heads", "position_groups"}) {
    if (options.integer("width") % options.integer(parts) == 0) continue;
    report_error(parts,
             fmt::format("{} = {} does not divide width = {}", parts, options.integer(parts),
                         options.integer("width")),
             "use a number that does");
  }
  if (options.has("layer") && options.integer("layer") > options.integer("layers")) {
    report_error("layer",
             fmt::format("layer = {}, but the model has only {}", options.integer("layer"),
                         options.integer("layers")),
             fmt::format("use 0 to {}", options.integer("layers")));
  }
}

std::vector<OptionSpec> encoder_options() {
  using enum OptionKind;
  constexpr Range size = between(1, 16'384);
  std::vector<OptionSpec> options = {
      model_rate_option(16'000),
      {"normalize", flag, "Gives each item zero mean and unit variance, as some weights expect",
       false},
      {"conv_widths", integers, "Of the convolutions", Literal::List(7, 512), size},
      {"conv_kernels", integers, "Their kernels", Literal::List{10, 3, 3, 3, 3, 2, 2},
       between(1, 1024)},
      {"conv_strides", integers, "Their strides", Literal::List{5, 2, 2, 2, 2, 2, 2},
       between(1, 16)},
      {"conv_bias", flag, "They have a bias", false},
      {.name = "conv_norm",
       .kind = text,
       .help = "Normalizes the first over time, or each over its channels",
       .default_value = "group",
       .choices = {"group", "layer"}},
      {"projection_norm", flag, "Normalizes their result", true},
      {"width", integer, "Of the transformer", 768, size},
      {"inner_width", integer, "Of its feed-forward layers", 3072, size},
      {"layers", integer, "Its layers", 12, between(1, 128)},
      {"heads", integer, "Its attention heads", 12, size},
      {"position_kernel", integer, "Of the convolution that tells positions", 128, size},
      {"position_groups", integer, "Of that convolution", 16, size},
      {"norm_first", flag, "Layers normalize their input instead of their result", false},
      {"eps", number, "Of the transformer's norms", 1e-5, above(0)}};
  for (OptionSpec& option : options) option.of_weights = true;
  options.insert(
      options.begin(),
      {{.name = "layer",
        .kind = integer,
        .help = "Yields the result of this many layers; the whole network's when left out",
        .range = at_least(0),
        .optional = true},
       {.name = "padding",
        .kind = text,
        .help = "Zeros after an item: none, up to a frame for each hop that it begins, or a hop "
                "less one sample",
        .default_value = "none",
        .choices = {"none", "frames", "hop"}}});
  return options;
}

class Encoder : public Model {
 public:
  static ModelSpec spec() {
    return {.type = "wav2vec2",
            .help = "The speech encoder of wav2vec 2.0 and HuBERT, for weights from Hugging Face",
            .options = encoder_options(),
            .methods = {{"forward",
                         "Encodes each item as if it were alone, without its padding",
                         {{"audio", "[batch, 1, samples]"}},
                         {{"features", "[batch, frames, width], with zeros after shorter items"},
                          {"frames", "[batch], on the host: each item's own"}}}},
            .check = check_shape,
            .audio_needs = [](const Options& options) {
              return AudioNeeds{.rate = options.integer("sample_rate"), .channels = 1};
            }};
  }

  Encoder(const Options& options, const Random& random)
      : rate_(options.integer("sample_rate")),
        normalizes_(options.flag("normalize")),
        padding_(options.text("padding")),
        front_end_(Scope(*this, random), options),
        transformer_(Scope(*this, random) / "encoder", options) {
    if (options.has("layer")) depth_ = options.integer("layer");
    const std::vector<std::int64_t> strides = options.integers("conv_strides");
    for (std::size_t layer = 0; layer < strides.size(); ++layer) {
      window_ += (options.integers("conv_kernels")[layer] - 1) * hop_;
      hop_ *= strides[layer];
    }
  }

  void call(MethodCall& call) override {
    const Value& value = call.ports.in("audio");
    const Tensor audio = audio_input(value, 1, rate_);
    std::map<std::int64_t, std::vector<std::int64_t>> by_length;
    std::vector<std::int64_t> frames;
    for (const std::int64_t length :
         value.is_audio() ? valid_lengths(value) : std::vector(audio.size(0), audio.size(2))) {
      by_length[length].push_back(std::ssize(frames));
      frames.push_back(frames_in(length));
    }
    Tensor features;
    for (const auto& [length, items] : by_length) {
      const Tensor rows = to_device(at::tensor(items, at::kLong), audio.device());
      const Tensor part = encoded(audio.index_select(0, rows).narrow(2, 0, length)).to(at::kFloat);
      // As long as the padded batch would give, so that all ranks agree on the shape.
      if (!features.defined())
        features = part.new_zeros({audio.size(0), frames_in(audio.size(2)), part.size(2)});
      features.narrow(1, 0, part.size(1)).index_copy_(0, rows, part);
    }
    call.ports.out("features", features);
    call.ports.out("frames", at::tensor(frames, at::kLong));
  }

 private:
  /// Any item gives at least one frame.
  [[nodiscard]] std::int64_t padded_length(std::int64_t samples) const {
    if (padding_ == "frames") return std::max(samples, ((samples - 1) / hop_ * hop_) + window_);
    return std::max(window_, padding_ == "hop" ? samples + hop_ - 1 : samples);
  }

  [[nodiscard]] std::int64_t frames_in(std::int64_t samples) const {
    return ((padded_length(samples) - window_) / hop_) + 1;
  }

  [[nodiscard]] Tensor encoded(Tensor audio) const {
    if (normalizes_) audio = at::layer_norm(audio, {audio.size(2)}, {}, {}, 1e-7);
    const Tensor padded =
        at::constant_pad_nd(audio, {0, padded_length(audio.size(2)) - audio.size(2)});
    return transformer_(front_end_(padded), depth_);
  }

  std::int64_t rate_;
  bool normalizes_;
  std::string padding_;
  std::optional<std::int64_t> depth_;
  std::int64_t hop_ = 1;
  std::int64_t window_ = 1;
  FrontEnd front_end_;
  Transformer transformer_;
};

const Register<Encoder> encoder_type;

}  // namespace
}  // namespace flowrun::wav2vec2
