#include <ATen/ATen.h>

#include <cmath>
#include <mutex>

#include "nodes/audio/formats/load.h"
#include "nodes/audio/signal/limits.h"
#include "nodes/sources/piece_source.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

std::int64_t begun_seconds(const AudioFormat& format) {
  return (format.frames + format.rate - 1) / format.rate;
}

class AudioPiecesNode : public PieceSource {
 public:
  static NodeSpec spec() {
    NodeSpec spec = spec_with(
        "audio_pieces", "Lists audio files and yields each piece by piece, for a batch of size 1.",
        {audio_port({"audio", "[channels, samples]"}),
         {"length", "The whole file's samples, at `rate`"},
         {"level", "The whole file's RMS, of the mean of its channels"}});
    spec.options.push_back({.name = "rate",
                            .kind = OptionKind::integer,
                            .help = "Resamples to this rate",
                            .range = between(min_sample_rate, max_sample_rate),
                            .sets = AudioFact::rate});
    spec.options.push_back({.name = "channels",
                            .kind = OptionKind::integer,
                            .help = "Mixes to this many channels",
                            .range = between(1, max_audio_channels),
                            .sets = AudioFact::channels});
    spec.options.push_back(Resampler::engine_option());
    spec.options.push_back(Resampler::quality_option());
    return spec;
  }

  explicit AudioPiecesNode(const NodeSetup& setup)
      : PieceSource(setup,
                    [seconds = setup.options.integer("seconds")](const std::string& path) {
                      return (begun_seconds(open_audio(path)->format()) + seconds - 1) / seconds;
                    }),
        seconds_(setup.options.integer("seconds")),
        rate_(setup.options.integer("rate")),
        request_{.seconds = 1,
                 .crop = AudioRequest::Crop::start,
                 .if_short = AudioRequest::Short::keep,
                 .rate = rate_,
                 .channels = setup.options.integer("channels"),
                 .resampler = Resampler::from(setup.options)} {}

 protected:
  void read_piece(Call& call) override {
    const Item& item = call.item();
    const auto file = open_audio(item.source);
    const AudioFormat format = file->format();
    const std::int64_t first = item.piece.index * seconds_;
    const std::int64_t end = std::min(first + seconds_, begun_seconds(format));
    if (end <= first || item.piece.last() != (end == begun_seconds(format)))
      throw BadItem("it changed while it was being read");
    check_item_size(request_.channels.value_or(1), (end - first) * rate_);
    std::vector<Tensor> parts;
    for (std::int64_t second = first; second < end; ++second) {
      const LoadedAudio loaded = read_second(*file, second, call);
      for (const std::string& warning : loaded.warnings) call.warn(warning);
      parts.push_back(loaded.audio.tensor());
    }
    const Tensor audio = at::cat(parts, 1);
    const std::int64_t rest = format.frames % format.rate;
    const std::int64_t length = (format.frames / format.rate * rate_) +
                                (rest > 0 ? resampled_length(rest, format.rate, rate_) : 0);
    const double energy = item.piece.whole() ? energy_of(audio) : whole_energy(*file, call);
    call.out("audio", Value(audio, {.rate = rate_}));
    call.out("length", length);
    call.out("level", std::sqrt(energy / static_cast<double>(length)));
  }

 private:
  struct Measured {
    std::mutex mutex;
    std::optional<double> energy;
    std::string flaw;
  };

  static double energy_of(const Tensor& audio) {
    return audio.mean(0).to(at::kDouble).square().sum().item<double>();
  }

  /// Resampling second by second makes the samples independent of the pieces' length.
  LoadedAudio read_second(Decoder& file, std::int64_t second, Call& call) const {
    AudioRequest request = request_;
    request.skip_seconds = second;
    return load_audio(file, request, call.random());
  }

  /// Reads the whole file once for all its pieces, so damage anywhere in it shows at the first.
  double whole_energy(Decoder& file, Call& call) {
    Measured& measured = measured_of(call.item().source);
    const std::scoped_lock lock(measured.mutex);
    if (!measured.energy && measured.flaw.empty()) {
      try {
        double energy = 0;
        for (std::int64_t second = 0; second < begun_seconds(file.format()); ++second)
          energy += energy_of(read_second(file, second, call).audio.tensor());
        measured.energy = energy;
      } catch (const BadItem& bad) {
        measured.flaw = bad.what();
      }
    }
    if (!measured.energy) throw BadItem(measured.flaw);
    return *measured.energy;
  }

  Measured& measured_of(const std::string& path) {
    const std::scoped_lock lock(mutex_);
    return measured_[path];
  }

  std::int64_t seconds_;
  std::int64_t rate_;
  AudioRequest request_;
  std::mutex mutex_;
  std::map<std::string, Measured> measured_;
};

const Register<AudioPiecesNode> audio_pieces_type;

}  // namespace
}  // namespace flowrun
