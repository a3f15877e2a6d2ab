#include "nodes/audio/load_options.h"

#include "nodes/audio/signal/limits.h"

namespace flowrun {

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

std::vector<OptionSpec> audio_request_options() {
  return {{.name = "seconds",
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
          channels_option("Mixes to this many channels; without it, the file's own", true),
          Resampler::engine_option(),
          Resampler::quality_option()};
}

AudioRequest read_audio_request(const Options& options) {
  AudioRequest request;
  if (options.has("seconds")) request.seconds = options.number("seconds");
  if (options.text("crop") == "start") request.crop = AudioRequest::Crop::start;
  if (options.text("crop") == "center") request.crop = AudioRequest::Crop::center;
  if (options.has("short") && options.text("short") == "keep")
    request.if_short = AudioRequest::Short::keep;
  if (options.has("short") && options.text("short") == "skip")
    request.if_short = AudioRequest::Short::skip;
  if (options.has("redraw_below_db")) {
    request.redraw_below_db = options.number("redraw_below_db");
  }
  if (options.has("rate")) request.rate = options.integer("rate");
  if (options.has("channels")) request.channels = options.integer("channels");
  request.resampler = Resampler::from(options);
  return request;
}

std::int64_t cache_bytes(const Options& options) {
  return options.integer("cache_mb") * 1024 * 1024;
}

}  // namespace flowrun
