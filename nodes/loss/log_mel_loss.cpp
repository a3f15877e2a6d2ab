#include <ATen/ATen.h>
#include <fmt/format.h>

#include "nodes/loss/comparison.h"
#include "nodes/loss/losses.h"
#include "nodes/spectral/mel_scales.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class LogMelLossNode : public Node {
 public:
  static NodeSpec spec() {
    using enum OptionKind;
    return {.type = "log_mel_loss",
            .help =
                "The mean absolute difference of log mel magnitudes from centred frames, summed "
                "over scales. The defaults are DAC's",
            .inputs = {audio_port({"real", "The target audio"}),
                       audio_port({"fake", "The reconstruction"})},
            .outputs = batch_means({{"loss", "One number"}}),
            .options = {mel_scale_options({32, 64, 128, 256, 512, 1024, 2048}).front(),
                        {"mels", integers, "The mel bands of each scale",
                         Literal::List{5, 10, 20, 40, 80, 160, 320}, between(1, 1024)},
                        mel_filters_option(),
                        {.name = "log",
                         .kind = text,
                         .help = "The logarithm to take",
                         .default_value = "log10",
                         .choices = {"log10", "ln"}},
                        {"floor", number, "The least magnitude, applied before the logarithm", 1e-5,
                         at_least(1e-30)}},
            .placement = Placement::step,
            .check = check};
  }

  explicit LogMelLossNode(const NodeSetup& setup) : options_(&setup.options) {}

  void run(Call& call) override {
    const Comparison signals(call);
    std::vector<Tensor> terms;
    for (const std::int64_t window : options_->integers("windows")) {
      const MelSettings filters{.rate = signals.rate(),
                                .n_fft = window,
                                .mels = options_->integers("mels")[terms.size()],
                                .max_hz = static_cast<double>(signals.rate()) / 2,
                                .htk = options_->text("filters") == "htk"};
      const auto log_mel = [&](const Tensor& audio) {
        const Value spectrum = padded_spectrum(Value(audio).with_lengths(signals.lengths),
                                               {window, window / 4, window, window / 2});
        const Tensor bands =
            to_mel(spectrum.tensor().abs(), filters).clamp_min(options_->number("floor"));
        return Value(options_->text("log") == "ln" ? bands.log() : bands.log10())
            .with_lengths(spectrum.lengths());
      };
      const Value target = log_mel(signals.real);
      terms.push_back(
          mean_absolute(log_mel(signals.fake).tensor() - target.tensor(), target.lengths()));
    }
    call.out("loss", at::stack(terms).sum());
  }

 private:
  static void check(const Options& options, const std::vector<std::string>& wires,
                    const ReportError& report_error) {
    check_mel_scales(options, wires, report_error);
    const std::size_t scales = options.integers("windows").size();
    if (options.integers("mels").size() != scales)
      report_error("mels",
                   fmt::format("mels = {} does not have {} numbers",
                               options.literal("mels").brief(), scales),
                   "give one for each of the windows");
  }

  const Options* options_;
};

const Register<LogMelLossNode> log_mel_loss_type;

}  // namespace
}  // namespace flowrun
