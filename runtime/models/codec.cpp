#include "runtime/codec.h"

#include <algorithm>

#include "core/report.h"

namespace flowrun {

std::vector<MethodSpec> codec_methods() {
  const PortSpec audio = audio_port({"audio", "[batch, channels, samples]"});
  const PortSpec bandwidth{.name = "bandwidth",
                           .help = "The bandwidth is in kbps; without it, all codebooks are used",
                           .optional = true,
                           .gradient = Gradient::stops};
  const PortSpec codes{.name = "codes",
                       .help = "[batch, codebooks, frames], or a list with one for each segment",
                       .optional = true,
                       .gradient = Gradient::stops};
  const PortSpec scale{.name = "scale",
                       .help = "With `normalize`: the level [batch, 1], or a list of them",
                       .optional = true};
  const PortSpec length{.name = "length",
                        .help = "The samples in the audio",
                        .optional = true,
                        .gradient = Gradient::stops};
  const PortSpec latent{.name = "latent",
                        .help = "[batch, latent, frames] before quantizing, or a list of them",
                        .optional = true};
  return {
      {.name = "forward",
       .help = "Encodes and decodes; in training the codebooks learn",
       .inputs = {audio, bandwidth},
       .outputs = per_item(
           {audio_port({"audio", "The reconstruction"}),
            spread_as(Spread::mean,
                      {"commitment", "The loss that draws the latent towards its codes"}),
            codes,
            spread_as(Spread::mean,
                      {"usage", "The share of the codebooks' entries that this batch picked"}),
            spread_as(Spread::mean,
                      {"perplexity",
                       "The perplexity of this batch's codes, averaged over the codebooks"})})},
      {.name = "encode",
       .help = "Audio to codes; the codebooks never learn",
       .inputs = {audio,
                  bandwidth,
                  {.name = "level",
                   .help =
                       "The whole file's RMS, which `normalize` needs to code it piece by piece",
                   .optional = true,
                   .gradient = Gradient::stops}},
       .outputs = per_item(
           {codes,
            scale,
            length,
            latent,
            {"embedding", "The sum of the code vectors, with all segments' frames in a row"}})},
      {.name = "decode",
       .help = "Codes, or else a latent or an embedding as `latent`, to audio",
       .inputs = {codes, scale, length, latent},
       .outputs = per_item({audio})}};
}

std::optional<CodecFacts> CodecFacts::of(const ModelSpec& spec, const Options& options) {
  if (!spec.facts) return std::nullopt;
  const Options facts{.values = spec.facts(options)};
  if (!facts.has("sample_rate") || !facts.has("hop") || !facts.has("codebook_size"))
    return std::nullopt;
  const auto whole = [&](const char* name, std::int64_t otherwise) {
    return facts.has(name) ? facts.integer(name) : otherwise;
  };
  const int encode = index_of(spec.methods, "encode");
  CodecFacts codec{.sample_rate = facts.integer("sample_rate"),
                   .channels = whole("channels", 1),
                   .hop = facts.integer("hop"),
                   .codebook_size = facts.integer("codebook_size"),
                   .codebooks = whole("codebooks", 0),
                   .latent = whole("latent", 0),
                   .normalize = facts.has("normalize") && facts.flag("normalize"),
                   .fits_itself = encode >= 0 && spec.methods[encode].streams};
  if (facts.has("segment_samples"))
    codec.segments = {facts.integer("segment_samples"), facts.integer("segment_stride")};
  return codec;
}

}  // namespace flowrun
