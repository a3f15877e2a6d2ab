#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "nodes/audio/signal/channels.h"
#include "nodes/audio/signal/items.h"
#include "nodes/audio/signal/limits.h"
#include "nodes/audio/signal/resampler.h"
#include "nodes/audio/signal/splice.h"
#include "runtime/registry.h"
#include "runtime/transfer.h"

// Let a model of one rate and number of channels rewrite a span of any recording.
namespace flowrun {
namespace {

/// [channels, samples] on the host.
Tensor only_recording(const Value& audio) {
  if (audio.tensor().dim() != 3 || audio.tensor().size(0) != 1)
    throw InputError("it takes a batch of one recording, but got " + audio.describe());
  return valid_items(audio).front().to(at::kCPU, at::kFloat);
}

/// `length` samples at another rate and in another number of channels.
Tensor in_other_format(const Tensor& samples, std::int64_t from_rate, std::int64_t rate,
                       std::int64_t channels, std::int64_t length, std::uint32_t speakers = 0) {
  const Tensor mixed = mix_channels(samples, channels, speakers).samples.contiguous();
  if (from_rate == rate) return at::constant_pad_nd(mixed, {0, length - mixed.size(1)});
  return Resampler().convert(mixed, static_cast<double>(from_rate), static_cast<double>(rate),
                             length);
}

class CutSpanNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "cut_span",
        .help = "Takes a span out of a recording, or adds one at its end, for a model to fill.",
        .inputs =
            {audio_port({.name = "audio", .help = "A batch of one", .gradient = Gradient::stops}),
             {.name = "start",
              .help = "The span starts at this second; without it, the span follows the recording",
              .optional = true,
              .gradient = Gradient::stops},
             {.name = "end", .help = "The span ends at this second", .gradient = Gradient::stops}},
        .outputs = per_item(
            {audio_port({"audio", "For the model; the span holds mirror images of its neighbours"}),
             {"start", "The span starts at this sample of that audio"},
             {"length", "The span has this many samples of that audio"},
             {"kept", "This is that audio in the recording's own rate and channels"},
             {"span", "The start and end in its samples"}}),
        .options = {{"rate",
                     OptionKind::integer,
                     "The model's sample rate",
                     {},
                     between(min_sample_rate, max_sample_rate)},
                    {"channels",
                     OptionKind::integer,
                     "The model's channels",
                     {},
                     between(1, max_audio_channels)}},
        .placement = Placement::step};
  }

  explicit CutSpanNode(const NodeSetup& setup)
      : rate_(setup.options.integer("rate")), channels_(setup.options.integer("channels")) {}

  void run(Call& call) override {
    const Value& audio = call.in("audio");
    const std::int64_t own_rate = audio.audio().rate;
    const Tensor samples = only_recording(audio);
    const SampleSpan span = span_in(call, samples.size(1), static_cast<double>(own_rate));
    check_item_size(samples.size(0), span.end);
    const Tensor kept = with_span_bridged(samples, span);
    const auto reaching = [&](std::int64_t end) {
      return ((end * rate_) + own_rate - 1) / own_rate;
    };
    const Tensor converted = in_other_format(kept, own_rate, rate_, channels_,
                                             reaching(kept.size(1)), audio.audio().speakers);
    const at::Device device = audio.tensor().device();
    const std::int64_t start = span.first * rate_ / own_rate;
    call.out("audio", Value(to_device(converted.unsqueeze(0), device), {.rate = rate_}));
    call.out("start", start);
    call.out("length", reaching(span.end) - start);
    call.out("kept", Value(to_device(kept.unsqueeze(0), device), {.rate = own_rate}));
    call.out("span", Value::List{span.first, span.end});
  }

 private:
  static SampleSpan span_in(const Call& call, std::int64_t samples, double rate) {
    const auto total = static_cast<double>(samples);
    const double end = std::round(call.in("end").number() * rate);
    const bool extends = call.in("start").absent();
    const double first = extends ? total : std::round(call.in("start").number() * rate);
    if (first >= 0 && first < end && (extends || first < total))
      return {std::llround(first), std::llround(extends ? end : std::min(end, total))};
    throw InputError(fmt::format(
        "{}, which lasts {:g} s",
        extends ? "the length is that of the whole result, so it must be above the recording's"
                : "start must lie before end, and within the recording",
        total / rate));
  }

  std::int64_t rate_;
  std::int64_t channels_;
};

class PasteSpanNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "paste_span",
            .help =
                "Puts a filled span into its recording, at the level of the audio around it, "
                "and changes no other sample.",
            .inputs = {{.name = "filled",
                        .help = "What a model made of the `audio` of `cut_span`",
                        .gradient = Gradient::stops},
                       {.name = "kept",
                        .help = "It is what `cut_span` yields under this name",
                        .gradient = Gradient::stops},
                       {.name = "span",
                        .help = "It is what `cut_span` yields under this name",
                        .gradient = Gradient::stops}},
            .outputs = per_item(
                {audio_port({"audio", "The result has the recording's rate and channels"})}),
            .placement = Placement::step};
  }

  void run(Call& call) override {
    const Value& filled = call.in("filled");
    const Value& kept = call.in("kept");
    const Tensor samples = only_recording(kept);
    const std::int64_t rate = kept.audio().rate;
    const Tensor fresh = in_other_format(only_recording(filled), filled.audio().rate, rate,
                                         samples.size(0), samples.size(1));
    const Value::List& span = call.in("span").list();
    const Tensor result =
        spliced(samples, fresh, {span.at(0).integer(), span.at(1).integer()}, rate);
    call.out("audio",
             Value(to_device(result.unsqueeze(0), kept.tensor().device()), {.rate = rate}));
  }
};

const Register<CutSpanNode> cut_span_type;
const Register<PasteSpanNode> paste_span_type;

}  // namespace
}  // namespace flowrun
