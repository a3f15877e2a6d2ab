#include <ATen/ATen.h>
#include <fmt/format.h>

#include "nodes/models/audio_input.h"
#include "nodes/models/codec_parts.h"
#include "nodes/models/option_specs.h"
#include "nodes/models/vocos/backbone.h"
#include "nodes/models/vocos/ends.h"
#include "runtime/registry.h"

namespace flowrun::vocos {
namespace {

StftSettings stft_of(const Options& options) {
  const std::int64_t n_fft = options.integer("n_fft");
  const std::int64_t hop = options.integer("hop");
  return {n_fft, hop, n_fft, (options.text("padding") == "center" ? n_fft : n_fft - hop) / 2};
}

Sequential synthesis_network(const Scope& scope, const Options& options) {
  const std::int64_t width = options.integer("width");
  Sequential network =
      backbone(scope / "backbone", {options.integer("feature_size"), width,
                                    options.integer("inner_width"), options.integer("blocks")});
  network.add(FourierHead(scope / "head", width, stft_of(options)));
  return network;
}

std::vector<OptionSpec> vocos_options() {
  using enum OptionKind;
  std::vector<OptionSpec> options = {
      model_rate_option(24'000),
      {"feature_size", integer, "The numbers in a frame, which for `analyze` are mel bands", 100,
       between(1, 8192)},
      {"width", integer, "The width of the ConvNeXt blocks", 512, between(1, 8192)},
      {"inner_width", integer, "The width between each block's two linear layers", 1536,
       between(1, 32768)},
      {"blocks", integer, "The number of ConvNeXt blocks", 8, between(1, 128)},
      {"n_fft", integer, "The length of the FFT and of its Hann window", 1024, fft_length_range},
      {"hop", integer, "The samples in a frame", 256, between(1, 32768)},
      {.name = "padding",
       .kind = text,
       .help = "Frames are centred on multiples of the hop, or each on its own hop",
       .default_value = "center",
       .choices = {"center", "same"}}};
  for (OptionSpec& option : options) option.of_weights = true;
  return options;
}

void check_vocos(const Options& options, const std::vector<std::string>& /*wires*/,
                 const ReportError& report_error) {
  const StftSettings stft = stft_of(options);
  if (stft.n_fft % 2 == 0 && stft.hop % 2 == 0 && 3 * stft.hop <= stft.n_fft) return;
  report_error("hop", fmt::format("hop = {} does not fit n_fft = {}", stft.hop, stft.n_fft),
               "make both even, and the hop at most a third of n_fft");
}

class Vocos : public Model {
 public:
  static ModelSpec spec() {
    const PortSpec audio = audio_port({"audio", "[batch, 1, samples]"});
    const PortSpec features{"features", "[batch, feature_size, frames]"};
    return {
        .type = "vocos",
        .help =
            "The Vocos vocoder, which turns frames of features into mono audio through an inverse "
            "STFT",
        .options = vocos_options(),
        .methods = {{"forward",
                     "Makes audio",
                     {{features.name, features.help, /*optional=*/true},
                      plain_input("length",
                                  "The samples to give; without it, a hop for each frame, or one "
                                  "fewer if they are centred",
                                  /*optional=*/true)},
                     per_item({audio}),
                     /*streams=*/true},
                    {"analyze",
                     "Gives the log-mel frames of the published models",
                     {audio},
                     per_item({features}),
                     /*streams=*/true}},
        .check = check_vocos,
        .audio_needs =
            [](const Options& options) { return AudioNeeds{options.integer("sample_rate"), 1}; },
        .facts = [](const Options& options) -> Literal {
          return Literal::Table{{"sample_rate", options.integer("sample_rate")},
                                {"hop", options.integer("hop")}};
        }};
  }

  Vocos(const Options& options, const Random& random)
      : rate_(options.integer("sample_rate")),
        feature_size_(options.integer("feature_size")),
        hop_(options.integer("hop")),
        surplus_(options.text("padding") == "center" ? hop_ : 0),
        analysis_(stft_of(options), {rate_, options.integer("n_fft"), feature_size_, 0,
                                     static_cast<double>(rate_) / 2, /*htk=*/true}),
        synthesis_(synthesis_network(Scope(*this, random), options)) {}

  [[nodiscard]] std::optional<Timing> timing(std::string_view method) const override {
    return method == "analyze" ? analysis_.timing() : synthesis_.timing();
  }

  void call(MethodCall& call) override {
    if (call.method == "analyze") {
      call.ports.out(
          "features",
          analysis_.apply(audio_input(call.ports.in("audio"), 1, rate_, call.stream), call));
      return;
    }
    const Value& features = call.ports.in("features");
    if (features.absent() && call.stream == nullptr)
      throw InputError("it has no 'features'; wire them");
    Tensor audio =
        synthesis_(features.absent() ? Tensor() : vocoder_input(features, feature_size_), call);
    if (!audio.defined()) return;
    const Value& length = call.ports.in("length");
    if (length.absent() && (call.stream == nullptr || call.stream->ends))
      audio = audio.slice(2, 0, audio.size(2) - surplus_);
    call.ports.out("audio", {cut_to_length(audio, length, call.stream, hop_), {.rate = rate_}});
  }

  [[nodiscard]] std::map<std::string, std::string> onnx_files(double /*bandwidth*/) override {
    const OnnxGraph::Shape shape = {"batch", feature_size_, "frames"};
    OnnxGraph encoder;
    encoder.output("features", analysis_.to_onnx(onnx_audio_input(encoder, 1)), at::kFloat, shape);
    OnnxGraph decoder;
    const OnnxValue audio = synthesis_.to_onnx(decoder.input("features", at::kFloat, shape));
    onnx_audio_output(surplus_ > 0 ? audio.slice(2, 0, -surplus_) : audio, 1);
    return {{"encoder.onnx", encoder.finish()}, {"decoder.onnx", decoder.finish()}};
  }

 private:
  std::int64_t rate_;
  std::int64_t feature_size_;
  std::int64_t hop_;
  std::int64_t surplus_;  ///< The samples of the last frame that lie past the last centre.
  LogMel analysis_;
  Sequential synthesis_;
};

const Register<Vocos> vocos_type;

}  // namespace
}  // namespace flowrun::vocos
