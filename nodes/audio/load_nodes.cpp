#include <fmt/format.h>

#include <cmath>

#include "nodes/audio/formats/decoded_cache.h"
#include "nodes/audio/formats/load.h"
#include "nodes/audio/load_options.h"
#include "nodes/audio/signal/channels.h"
#include "nodes/audio/signal/speakers.h"
#include "nodes/io/item_file.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class LoadAudioNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "load_audio",
            .help = "Decodes an audio file, or only a crop of it.",
            .inputs = {{.name = "path", .help = "The file"},
                       {.name = "start",
                        .help = "The crop starts at this second, whatever `crop` says",
                        .optional = true}},
            .outputs = per_item(
                {audio_port({.name = "audio", .help = "[channels, samples]; full scale is 1"}),
                 {.name = "bits",
                  .help = "The file's depth: 16, 24, or 32 for floating point and lossy formats"}}),
            .options = audio_request_options(),
            .placement = Placement::data,
            .reads_files = true};
  }

  explicit LoadAudioNode(const NodeSetup& setup)
      : request_(read_audio_request(setup.options)), cache_(cache_bytes(setup.options)) {
    warn_of_crops_apart(setup);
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
  static void warn_of_crops_apart(const NodeSetup& setup) {
    const auto crops_at_random = [](const GraphNode& node) {
      return !node.pruned && node.spec->type == "load_audio" && node.options.has("seconds") &&
             node.options.text("crop") == "random" && node.wires.size() == 1;
    };
    if (!crops_at_random(setup.node)) return;
    for (const GraphNode& above : setup.flow.nodes) {
      if (above.name == setup.node.name) return;
      if (!crops_at_random(above) || above.wires[0].expr.str() == setup.node.wires[0].expr.str())
        continue;
      setup.reporter.warn(
          fmt::format("'{}' and '{}' crop their files at different places; load_pair crops two "
                      "recordings alike",
                      above.name, setup.node.name));
    }
  }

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
