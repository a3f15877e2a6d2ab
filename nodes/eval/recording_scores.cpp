#include <ATen/ATen.h>
#include <fmt/format.h>

#include "core/diagnostic.h"
#include "nodes/eval/long_metrics.h"
#include "nodes/eval/pesq.h"
#include "nodes/eval/stoi.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class RecordingScoresNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "recording_scores",
            .help =
                "Scores one recording of any length, whole or in pieces, and yields at its last "
                "piece. The audio waits in a temporary file.",
            .inputs = {audio_port({.name = "real",
                                   .help = "The original, as a batch of one",
                                   .gradient = Gradient::stops}),
                       audio_port({.name = "fake",
                                   .help = "The reconstruction, whose pieces may lag",
                                   .optional = true,
                                   .gradient = Gradient::stops})},
            .outputs = batch_means(
                {{"si_snr", "As the node `si_snr` gives it"},
                 {"mel_distance", "As the node `mel_distance` gives it by default"},
                 {"stft_distance", "As the node `stft_distance` gives it by default"},
                 {"stoi", "STOI; absent for less than 0.4 s of sound"},
                 {"estoi", "Extended STOI; absent for less than 0.4 s of sound"},
                 {"pesq",
                  "Wide-band PESQ; absent without speech, or without the Python package `pesq`"}}),
            .options = {{"pesq", OptionKind::flag, "False saves the time that PESQ takes", true}},
            .placement = Placement::step};
  }

  explicit RecordingScoresNode(const NodeSetup& setup)
      : reporter_(&setup.reporter), wants_pesq_(setup.options.flag("pesq")) {}

  void run(Call& call) override {
    if (call.piece().first()) audio_.emplace();
    auto& [real, fake] = audio_.value();
    const Value& original = call.in("real");
    real.append(only_item(original, original));
    if (!call.in("fake").absent()) fake.append(only_item(call.in("fake"), original));
    if (!call.piece().last()) return;
    if (real.length() != fake.length())
      throw InputError(
          fmt::format("'real' has {} samples, but 'fake' has {}", real.length(), fake.length()));
    yield_scores({original.audio().rate, real.length(),
                  [&audio = *audio_](std::int64_t begin, std::int64_t end) {
                    return at::stack({audio.first.read(begin, end), audio.second.read(begin, end)});
                  }},
                 call);
    audio_.reset();
  }

 private:
  static Tensor only_item(const Value& audio, const Value& original) {
    const Tensor batch = audio.tensor();
    if (batch.dim() == 3 && batch.size(0) == 1 && batch.size(1) == original.tensor().size(1) &&
        audio.audio().rate == original.audio().rate)
      return batch[0].slice(1, 0,
                            audio.padded() ? audio.lengths().per_item(1).front() : batch.size(2));
    throw InputError(
        "it takes one recording at a time, at one rate and with the same channels; set the batch's "
        "size to 1");
  }

  void yield_scores(const SignalPair& signals, Call& call) {
    const auto yield = [&](const char* port, double score) {
      call.out(port, at::scalar_tensor(score, at::kFloat));
    };
    yield("si_snr", si_snr(signals));
    yield("mel_distance", mel_distance(signals));
    yield("stft_distance", stft_distance(signals));
    if (const auto found = intelligibility(signals)) {
      yield("stoi", found->stoi);
      yield("estoi", found->extended);
    } else {
      call.warn("STOI leaves out audio with less than 0.4 s of sound");
    }
    try {
      if (const auto found = wants_pesq_ ? wide_band_pesq(signals) : std::nullopt)
        yield("pesq", *found);
    } catch (const PesqMissing& missing) {
      wants_pesq_ = !call.writes();
      reporter_->say(missing.what());
    }
  }

  Reporter* reporter_;
  bool wants_pesq_;
  std::optional<std::pair<SpooledAudio, SpooledAudio>> audio_;
};

const Register<RecordingScoresNode> recording_scores_type;

}  // namespace
}  // namespace flowrun
