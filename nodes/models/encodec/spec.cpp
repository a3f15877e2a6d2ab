#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "nodes/models/audio_input.h"
#include "nodes/models/codec_parts.h"
#include "nodes/models/encodec/settings.h"

namespace flowrun {
namespace {

constexpr std::int64_t max_codebooks = 1024;

/// The first choice is the default.
OptionSpec encodec_choice(std::string name, std::string help, std::vector<std::string> choices) {
  return {.name = std::move(name),
          .kind = OptionKind::text,
          .help = std::move(help),
          .default_value = choices.front(),
          .choices = std::move(choices)};
}

/// The options that the weights are tied to.
std::vector<OptionSpec> encodec_shape_options() {
  using enum OptionKind;
  return {
      model_rate_option(24000),
      model_channels_option(),
      {"normalize", flag, "Codes the audio at unit loudness, and restores its level after", true},
      {.name = "segment",
       .kind = number,
       .help = "Codes pieces of this many seconds one by one; the whole audio when left out",
       .range = {.min = 0, .max = 3600, .above_min = true},
       .optional = true},
      {"overlap", number, "The share of a segment that the next one repeats", 0.01,
       between(0, 0.9)},

      {"filters", integer, "The outermost layers' width; each ratio doubles it", 32,
       between(1, 1024)},
      {"latent", integer, "The width of the latent and of the codebooks", 128, between(1, 4096)},
      {"ratios", integers, "The decoder's strides; their product is the samples in a frame",
       Literal::List{8, 5, 4, 2}, between(1, 64)},
      {"residual_layers", integer, "Residual units for each ratio", 1, between(0, 8)},
      {"lstm_layers", integer, "LSTM layers on each side of the latent", 2, between(0, 8)},
      {"kernel_size", integer, "The first convolution of encoder and decoder has this kernel size",
       7, between(1, 255)},
      {"last_kernel_size", integer,
       "The last convolution of encoder and decoder has this kernel size", 7, between(1, 255)},
      {"residual_kernel_size", integer, "A residual unit's first convolution has this kernel size",
       3, between(1, 255)},
      {"dilation_growth", integer, "Multiplies the dilation from one residual unit to the next", 2,
       between(1, 4)},
      {"compress", integer, "Divides the width inside a residual unit", 2, between(1, 64)},
      {"conv_shortcut", flag, "A residual unit's shortcut is a convolution, not the identity",
       true},
      {"causal", flag, "Convolutions pad on the left only", true},
      {"trim_right", number,
       "If causal, the share of a transposed convolution's overhang that is cut on the right", 1.0,
       between(0, 1)},
      encodec_choice("norm",
                     "How convolutions are normalized; time_group_norm looks at all the audio",
                     {"weight_norm", "time_group_norm", "none"}),
      encodec_choice("padding", "What convolutions pad with", {"reflect", "zeros"}),

      encodec_choice(
          "networks",
          "The published ones, or a pair that codes log-mel frames and decodes by an inverse STFT. "
          "Of SEANet's options, that pair has only `latent` and the product of `ratios`",
          {"seanet", "mel"}),
      {"mel_bands", integer, "The mel bands that the mel encoder sees", 80, between(1, 1024)},
      {"mel_width", integer, "The width of the mel networks' ConvNeXt blocks", 192,
       between(1, 8192)},
      {"mel_blocks", integer, "The mel decoder has this many blocks", 4, between(1, 128)},
      {"quantize", flag, "False gives a plain autoencoder, without codebooks", true},
      {"codebook_size", integer, "Entries in each codebook", 1024, between(2, 65536)},
      {"bandwidths", numbers,
       "The bandwidths are in kbps and rise; the last sets the number of codebooks",
       Literal::List{1.5, 3.0, 6.0, 12.0, 24.0}, above(0)},
      {.name = "codebooks",
       .kind = integer,
       .help = "Sets the number of codebooks, where it is not what the last bandwidth gives",
       .range = between(1, max_codebooks),
       .optional = true}};
}

std::vector<OptionSpec> encodec_training_options() {
  using enum OptionKind;
  return {
      encodec_choice("init",
                     "PyTorch's starting weights, or zero biases and gains that keep the level",
                     {"default", "unit_gain"}),
      {"codebooks_learn", flag, "False keeps the codebooks as they are, also in training", true},
      {"codebook_decay", number, "The codebooks learn by moving averages with this decay", 0.99,
       between(0, 1)},
      {"kmeans_iterations", integer, "The most rounds of the k-means that starts a codebook", 50,
       between(1, 1000)},
      encodec_choice(
          "kmeans_start",
          "Whether the moving sums start at centre x count or, as upstream, at the centre",
          {"counts", "upstream"}),
      {"revive_below", number,
       "Replaces entries used less than this share of the mean usage; 0 replaces none", 0.2,
       between(0, 0.9)},
      encodec_choice(
          "straight_through",
          "Whether the latent gets the decoder's gradient once, or once for each codebook",
          {"once", "per_stage"}),
      encodec_choice("commitment_gradient",
                     "The codebooks whose commitment loss reaches the encoder",
                     {"every_stage", "first_stage"})};
}

std::vector<OptionSpec> encodec_options() {
  std::vector<OptionSpec> options = encodec_shape_options();
  for (OptionSpec& option : options) option.of_weights = true;
  for (OptionSpec& option : encodec_training_options()) options.push_back(std::move(option));
  return options;
}

Literal encodec_facts(const Options& options) {
  const EncodecSettings settings(options);
  Literal::Table facts = {{"sample_rate", settings.sample_rate},
                          {"channels", settings.seanet.channels},
                          {"hop", settings.hop()},
                          {"latent", settings.seanet.latent},
                          {"normalize", settings.normalize}};
  if (options.flag("quantize")) {
    facts.insert(facts.end(), {{"codebook_size", settings.quantizer.codebook.size},
                               {"codebooks", settings.quantizer.codebooks}});
  }
  if (settings.segments) {
    facts.insert(facts.end(), {{"segment_samples", settings.segments->length},
                               {"segment_stride", settings.segments->stride}});
  }
  return facts;
}

/// False when the sizes are too wrong to derive others from.
bool check_seanet_size(const Options& options, const ReportError& report_error) {
  if (!check_ratios(options, "filters", report_error)) return false;
  if (options.integer("compress") > options.integer("filters")) {
    report_error("filters",
                 fmt::format("filters = {} leaves no channel after compress = {}",
                             options.integer("filters"), options.integer("compress")),
                 "raise 'filters', or lower 'compress'");
  }
  return true;
}

void check_bandwidths(const Options& options, const EncodecSettings& settings,
                      const ReportError& report_error) {
  const std::vector<double> kbps = options.numbers("bandwidths");
  if (kbps.empty() || !std::ranges::is_sorted(kbps)) {
    report_error(
        "bandwidths",
        fmt::format("bandwidths = {} is no rising list", options.literal("bandwidths").str()),
        "list them from the lowest to the highest, such as [1.5, 3, 6]");
  } else if (settings.codebooks_within(kbps.front()) == 0 && !options.has("codebooks")) {
    report_error("bandwidths",
                 fmt::format("{:g} kbps is less than the {:g} kbps that one codebook takes",
                             kbps.front(), settings.kbps_per_codebook()),
                 "raise the bandwidth or the ratios, or lower 'codebook_size'");
  } else if (settings.quantizer.codebooks > max_codebooks) {
    report_error("bandwidths",
                 fmt::format("{:g} kbps takes {} codebooks; the limit is {}", kbps.back(),
                             settings.quantizer.codebooks, max_codebooks),
                 "give bandwidths in kbps, such as 6 for 6000 bits a second");
  }
}

void check_encodec(const Options& options, const std::vector<std::string>& /*wires*/,
                   const ReportError& report_error) {
  if (!check_seanet_size(options, report_error)) return;
  const EncodecSettings settings(options);
  if (settings.segments && settings.segments->length < settings.hop()) {
    report_error("segment",
                 fmt::format("segment = {:g} is shorter than one frame of {} samples",
                             options.number("segment"), settings.hop()),
                 "give the segment in seconds, such as 1.0");
  }
  if (settings.mel &&
      (settings.seanet.channels != 1 || settings.hop() % 2 != 0 || settings.hop() > 4096)) {
    report_error("networks", "the mel networks take mono audio, and an even hop of up to 4096",
                 "set channels = 1, or change 'ratios'");
  }
  if (options.flag("quantize")) check_bandwidths(options, settings, report_error);
}

AudioNeeds encodec_audio_needs(const Options& options) {
  AudioNeeds needs{.rate = options.integer("sample_rate"), .channels = options.integer("channels")};
  if (!options.has("segment") && options.integers("ratios").size() <= most_ratios)
    needs.hop = EncodecSettings(options).hop();
  return needs;
}

}  // namespace

ModelSpec encodec_spec() {
  return {.type = "encodec",
          .help = "The EnCodec audio codec: encoder, residual vector quantizer and decoder",
          .options = encodec_options(),
          .methods = streaming_codec_methods(),
          .check = check_encodec,
          .audio_needs = encodec_audio_needs,
          .collective = true,
          // A decoder that was tuned alone reads the same codes.
          .identified_by = "quantizer.vq.layers.0._codebook.embed",
          .facts = encodec_facts};
}

}  // namespace flowrun
