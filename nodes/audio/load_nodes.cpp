#include <cmath>

#include "nodes/audio/formats/decoded_cache.h"
#include "nodes/audio/formats/load.h"
#include "nodes/audio/signal/channels.h"
#include "nodes/audio/signal/limits.h"
#include "nodes/audio/signal/speakers.h"
#include "nodes/io/item_file.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

OptionSpec rate_option(std::string help, bool optional) {
  return {.name = "rate",
          .kind = OptionKind::integer,
          .help = std::move(help),
          .range = between(min_sample_rate, max_sample_rate),
          .optional = optional,
          .sets = AudioFact::rate};
}

OptionSpec channels_option(std::string help, bool optional) {
  return {.name = "channels",
          .kind = OptionKind::integer,
          .help = std::move(help),
          .range = between(1, max_audio_channels),
          .optional = optional,
          .sets = AudioFact::channels};
}

class LoadAudioNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "load_audio",
        .help = "Decodes an audio file, or only a crop of it.",
        .inputs = {{.name = "path", .help = "The file"},
                   {.name = "start",
                    .help = "The crop starts at this second, whatever `crop` says",
                    .optional = true}},
        .outputs = per_item(
            {audio_port({.name = "audio", .help = "[channels, samples]; full scale is 1"}),
             {.name = "bits",
              .help = "The file's depth: 16, 24, or 32 for floating point and lossy formats"}}),
        .options = {{.name = "seconds",
                     .kind = OptionKind::number,
                     .help = "The length of the crop; without it, the whole file",
                     .range = {.min = 0, .max = 86'400, .above_min = true},
                     .optional = true,
                     .sets = AudioFact::seconds},
                    {.name = "crop",
                     .kind = OptionKind::text,
                     .help = "Where in the file the crop lies",
                     .default_value = "random",
                     .choices = {"random", "start", "center"}},
                    {.name = "short",
                     .kind = OptionKind::text,
                     .help = "What becomes of a file that is shorter than the crop",
                     .default_value = "pad",
                     .choices = {"pad", "keep", "skip"}},
                    {.name = "redraw_below_db",
                     .kind = OptionKind::number,
                     .help = "Draws a random crop again while its level is below this, such as -60",
                     .range = between(-200, 0),
                     .optional = true},
                    {.name = "cache_mb",
                     .kind = OptionKind::integer,
                     .help = "Keeps up to this many MiB of decoded files in memory",
                     .default_value = 0,
                     .range = between(0, 1e8),
                     .harmless = true},
                    rate_option("Resamples to this rate; without it, the file's own", true),
                    channels_option("Mixes to this many channels; without it, the file's own",
                                    true),
                    Resampler::engine_option(),
                    Resampler::quality_option()},
        .placement = Placement::data,
        .reads_files = true};
  }

  explicit LoadAudioNode(const NodeSetup& setup)
      : cache_(setup.options.integer("cache_mb") * 1024 * 1024) {
    const Options& options = setup.options;
    if (options.has("seconds")) request_.seconds = options.number("seconds");
    if (options.text("crop") == "start") request_.crop = AudioRequest::Crop::start;
    if (options.text("crop") == "center") request_.crop = AudioRequest::Crop::center;
    if (options.text("short") == "keep") request_.if_short = AudioRequest::Short::keep;
    if (options.text("short") == "skip") request_.if_short = AudioRequest::Short::skip;
    if (options.has("redraw_below_db")) {
      request_.redraw_below_db = options.number("redraw_below_db");
    }
    if (options.has("rate")) request_.rate = options.integer("rate");
    if (options.has("channels")) request_.channels = options.integer("channels");
    request_.resampler = Resampler::from(options);
  }

  void run(Call& call) override {
    AudioRequest request = request_;
    if (const Value& start = call.in("start"); !start.absent()) {
      request.start_seconds = start.number();
      if (!std::isfinite(start.number())) throw BadItem("its start is not a finite number");
    }
    read_for_item(call, call.in("path").text(), [&](const std::string& path) {
      const std::unique_ptr<Decoder> file = cache_.open(path);
      LoadedAudio loaded = load_audio(*file, request, call.random());
      for (const std::string& warning : loaded.warnings) call.warn(about_file(call, path, warning));
      call.out("audio", std::move(loaded.audio));
      call.out("bits", file->format().bits);
    });
  }

 private:
  AudioRequest request_;
  DecodedCache cache_;
};

class ResampleNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "resample",
            .help = "Converts an item to another sample rate.",
            .inputs = {audio_port({.name = "audio", .help = "Audio at any rate"})},
            .outputs = per_item({audio_port({.name = "audio", .help = "Audio at `rate`"})}),
            .options = {rate_option("The new rate, in Hz", false), Resampler::engine_option(),
                        Resampler::quality_option()},
            .placement = Placement::data};
  }

  explicit ResampleNode(const NodeSetup& setup)
      : rate_(setup.options.integer("rate")), resampler_(Resampler::from(setup.options)) {}

  void run(Call& call) override { call.out("audio", resampler_.convert(call.in("audio"), rate_)); }

 private:
  std::int64_t rate_;
  Resampler resampler_;
};

class MixChannelsNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "mix_channels",
        .help =
            "Folds down, averages or repeats an item's channels to give another number of them.",
        .inputs = {audio_port({.name = "audio", .help = "Audio with any number of channels"})},
        .outputs =
            per_item({audio_port({.name = "audio", .help = "Audio with `channels` channels"})}),
        .options = {channels_option("The new number of channels", false)},
        .placement = Placement::data};
  }

  explicit MixChannelsNode(const NodeSetup& setup) : channels_(setup.options.integer("channels")) {}

  void run(Call& call) override {
    const Value& audio = call.in("audio");
    AudioInfo info = audio.audio();
    const ChannelMix mix = mix_channels(audio.tensor(), channels_, info.speakers);
    info.speakers = fitting_speakers(info.speakers, channels_);
    if (!mix.warning.empty()) call.warn(mix.warning);
    call.out("audio", {mix.samples, info});
  }

 private:
  std::int64_t channels_;
};

const Register<LoadAudioNode> load_audio_type;
const Register<ResampleNode> resample_type;
const Register<MixChannelsNode> mix_channels_type;

}  // namespace
}  // namespace flowrun
