#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>
#include <mutex>

#include "core/report.h"
#include "nodes/audio/formats/span_reader.h"
#include "nodes/audio/signal/limits.h"
#include "nodes/io/item_file.h"
#include "nodes/io/names.h"
#include "nodes/sources/piece_source.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

AudioRequest piece_request(const Options& options) {
  return {.rate = options.integer("rate"),
          .channels = options.integer("channels"),
          .resampler = Resampler::from(options)};
}

std::int64_t piece_samples(const NodeSetup& setup) {
  std::int64_t hop = 1;
  if (setup.options.has("model")) {
    const GraphModel& model =
        setup.graph.models.at(index_of(setup.graph.models, setup.options.text("model")));
    const Options facts{.values = model.spec->facts ? model.spec->facts(model.options)
                                                    : Literal::Table{}};
    if (facts.has("hop")) hop = facts.integer("hop");
  }
  const double hops =
      setup.options.number("seconds") * setup.options.number("rate") / static_cast<double>(hop);
  return hop * std::max<std::int64_t>(1, std::llround(hops));
}

class AudioPiecesNode : public PieceSource {
 public:
  static NodeSpec spec() {
    NodeSpec spec = spec_with(
        "audio_pieces",
        "Lists audio files and yields each piece by piece. The path \"-\" reads a WAV stream from "
        "the standard input.",
        {audio_port({"audio", "[channels, samples]"}),
         {"length", "The whole file's samples, at `rate`; 0 until a pipe's last piece"},
         {"level", "The whole file's RMS, of the mean of its channels; -1 for a pipe"},
         audio_port(
             {"other", "With `folder`: the same stretch of the file of the same name there"})});
    spec.options.insert(
        spec.options.end(),
        {{.name = "rate",
          .kind = OptionKind::integer,
          .help = "Resamples to this rate",
          .range = between(min_sample_rate, max_sample_rate),
          .sets = AudioFact::rate},
         {.name = "channels",
          .kind = OptionKind::integer,
          .help = "Mixes to this many channels",
          .range = between(1, max_audio_channels),
          .sets = AudioFact::channels},
         {.name = "model",
          .kind = OptionKind::model,
          .help = "A piece is the nearest multiple of this model's hop",
          .optional = true},
         ItemFile::folder_option(),
         {"tolerance", OptionKind::number,
          "A file is bad if its length differs from its `other`'s by more seconds than this", 0.25,
          at_least(0)},
         Resampler::engine_option(),
         Resampler::quality_option()});
    return spec;
  }

  explicit AudioPiecesNode(const NodeSetup& setup)
      : PieceSource(setup,
                    [reader = std::make_shared<SpanReader>(piece_request(setup.options)),
                     samples = piece_samples(setup)](const std::string& path) {
                      return static_cast<double>(reader->length_of(open_audio(path)->format())) /
                             static_cast<double>(samples);
                    }),
        options_(&setup.options),
        samples_(piece_samples(setup)),
        reader_(piece_request(setup.options)),
        other_file_(setup, audio_extensions()) {
    if (is_pipe() && setup.options.has("folder"))
      throw InputError("a pipe has no name to find in another folder; name a file");
  }

 protected:
  void read_piece(Call& call, const std::string& name) override {
    const Item& item = call.item();
    const Whole whole = whole_file(call, name);
    const std::int64_t begin = item.piece.index * samples_;
    const std::int64_t end = std::min(begin + samples_, whole.length);
    if (end <= begin || item.piece.last() != (end == whole.length))
      throw BadItem("it changed while it was being read");
    const Tensor audio = reader_.read(item.source, begin, end,
                                      [&](const std::string& warning) { call.warn(warning); });
    call.out("audio", Value(audio, {.rate = reader_.rate()}));
    call.out("length", whole.length);
    call.out("level", std::sqrt((item.piece.whole() ? energy_of(audio) : whole.energy) /
                                static_cast<double>(whole.length)));
    if (whole.other.empty()) return;
    read_for_item(call, whole.other, [&](const std::string& path) {
      const auto warn = [&](const std::string& warning) {
        call.warn(about_file(call, path, warning));
      };
      call.out("other", Value(reader_.read(path, begin, end, warn), {.rate = reader_.rate()}));
    });
  }

  bool read_from_pipe(Call& call) override {
    if (!pipe_) pipe_.emplace(piece_request(*options_));
    if (pipe_->source_rate() != reader_.rate() && samples_ < reader_.rate() && piped_ == 0) {
      call.warn(fmt::format("resampling from {} Hz adds a second to the latency; send {} Hz",
                            pipe_->source_rate(), reader_.rate()));
    }
    const Tensor audio =
        pipe_->next(samples_, [&](const std::string& warning) { call.warn(warning); });
    piped_ += audio.size(1);
    if (piped_ == 0) throw BadItem("it holds no audio");
    const bool ends = audio.size(1) < samples_;
    call.out("audio", Value(audio, {.rate = reader_.rate()}));
    call.out("length", ends ? piped_ : 0);
    call.out("level", -1.0);
    return ends;
  }

 private:
  struct Whole {
    std::int64_t length = 0;
    double energy = 0;
    std::string other = {};
  };
  struct Measured {
    std::mutex mutex;
    std::optional<Whole> whole;
    std::string flaw;
  };

  static double energy_of(const Tensor& audio) {
    return audio.mean(0).to(at::kDouble).square().sum().item<double>();
  }

  /// Reads a long file once for all its pieces, so damage anywhere in it shows at the first.
  Whole measure(Call& call, const std::string& name) const {
    const auto file = open_audio(call.item().source);
    Whole whole{.length = reader_.length_of(file->format())};
    for (std::int64_t second = 0;
         !call.item().piece.whole() && second * reader_.rate() < whole.length; ++second)
      whole.energy += energy_of(reader_.second_of(*file, second, [](const std::string&) {}));
    if (!options_->has("folder")) return whole;
    whole.other = other_file_(name);
    std::int64_t length = 0;
    read_for_item(call, whole.other, [&](const std::string& path) {
      length = reader_.length_of(open_audio(path)->format());
    });
    const auto seconds = [&](std::int64_t samples) {
      return static_cast<double>(samples) / static_cast<double>(reader_.rate());
    };
    if (seconds(std::abs(length - whole.length)) > options_->number("tolerance"))
      throw BadItem(fmt::format("it lasts {:.3f} s, but the other of its pair {:.3f} s",
                                seconds(whole.length), seconds(length)));
    return whole;
  }

  Whole whole_file(Call& call, const std::string& name) {
    if (call.item().piece.whole()) return measure(call, name);
    Measured& measured = measured_of(call.item().source);
    const std::scoped_lock lock(measured.mutex);
    if (!measured.whole && measured.flaw.empty()) {
      try {
        measured.whole = measure(call, name);
      } catch (const BadItem& bad) {
        measured.flaw = bad.what();
      }
    }
    if (!measured.whole) throw BadItem(measured.flaw);
    return *measured.whole;
  }

  Measured& measured_of(const std::string& path) {
    const std::scoped_lock lock(mutex_);
    return measured_[path];
  }

  const Options* options_;
  std::int64_t samples_;
  SpanReader reader_;
  ItemFile other_file_;
  std::mutex mutex_;
  std::map<std::string, Measured> measured_;
  std::optional<PipeSpans> pipe_;
  std::int64_t piped_ = 0;
};

const Register<AudioPiecesNode> audio_pieces_type;

}  // namespace
}  // namespace flowrun
