#include "nodes/train/fitted_codec.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/diagnostic.h"
#include "nodes/layers/residual_quantizer.h"
#include "nodes/models/audio_input.h"
#include "runtime/errors.h"

namespace flowrun {

std::map<std::string, Value> FittedCodec::results_of(MethodCall& call, const Tensor& audio) const {
  std::vector<NamedValue> inputs = call.ports.inputs();
  for (auto& [port, value] : inputs) {
    if (port == "audio" && audio.defined()) value = value.with(audio);
    // It is a tensor when it comes through a batch.
    if (port == "bandwidth" && value.is_tensor()) value = value.number();
  }
  std::vector<std::string> names = call.ports.output_names();
  if (call.method == "forward" && std::ranges::count(names, "codes") == 0)
    names.emplace_back("codes");
  Ports ports(std::move(inputs), names);
  MethodCall own{call.method, ports,      call.training, call.random,
                 call.stream, call.again, call.share};
  codec_->call(own);
  std::map<std::string, Value> results;
  for (std::size_t port = 0; port < names.size(); ++port)
    results[names[port]] = ports.outputs()[port];
  return results;
}

Tensor FittedCodec::in_whole_hops(const Tensor& audio) const {
  const std::int64_t missing = (facts_.hop - (audio.size(-1) % facts_.hop)) % facts_.hop;
  return missing == 0 ? audio : at::constant_pad_nd(audio, {0, missing});
}

Value FittedCodec::as_audio(const Value& result) const {
  if (result.is_tensor() && result.tensor().dim() == 3 &&
      result.tensor().size(1) == facts_.channels)
    return {result.tensor(), {.rate = facts_.sample_rate}};
  throw InputError(fmt::format("a codec gives audio [batch, {}, samples], but this one gave {}",
                               facts_.channels, result.describe()));
}

Value FittedCodec::cut_to_length(const Value& decoded, std::int64_t length, std::int64_t done,
                                 bool ends) const {
  const Tensor audio = decoded.tensor();
  const std::int64_t missing = length - done - audio.size(-1);
  if (missing <= 0 || !ends)
    return as_audio(audio.slice(-1, 0, std::max<std::int64_t>(0, length - done)));
  // Transposed convolutions often end a few samples short of the last hop.
  if (missing <= facts_.hop) return as_audio(at::constant_pad_nd(audio, {0, missing}));
  throw InputError(fmt::format("the model gave {} samples for {}; is its hop really {}?",
                               length - missing, length, facts_.hop));
}

std::map<std::string, Value> FittedCodec::forward(MethodCall& call) const {
  const Value& input = call.ports.in("audio");
  const Tensor audio = audio_input(input, facts_.channels, facts_.sample_rate);
  std::map<std::string, Value> results = results_of(call, in_whole_hops(audio));
  for (const char* name : {"audio", "value"}) {
    Value& result = results[name];
    const bool is_audio = result.is_tensor() && result.tensor().dim() == 3 &&
                          result.tensor().is_floating_point() &&
                          result.tensor().size(1) == facts_.channels;
    if (result.absent() || (!is_audio && name[0] == 'v')) continue;
    result = cut_to_length(as_audio(result), audio.size(-1), 0, /*ends=*/true);
    if (input.is_audio()) result = input.with(result.tensor());
  }
  if (results["commitment"].absent()) results["commitment"] = at::zeros({}, audio.options());
  const Value& codes = results["codes"];
  if (results["usage"].absent() && codes.is_tensor() && codes.tensor().dim() == 3 &&
      !codes.tensor().is_floating_point()) {
    const CodeSpread spread =
        code_spread(codes.tensor().to(at::kLong).clamp(0, facts_.codebook_size - 1),
                    facts_.codebook_size, call.share);
    results["usage"] = spread.usage;
    if (results["perplexity"].absent()) results["perplexity"] = spread.perplexity;
  }
  return results;
}

std::map<std::string, Value> FittedCodec::encode(MethodCall& call) const {
  const Tensor audio = audio_input(call.ports.in("audio"), facts_.channels, facts_.sample_rate);
  const Tensor padded = in_whole_hops(audio);
  std::map<std::string, Value> results;
  // A model that fills its last hop itself may do so in its own way.
  if (!padded.is_same(audio) && call.stream == nullptr && !call.training) {
    try {
      results = results_of(call, audio);
    } catch (const std::exception& error) {
      if (is_out_of_memory(error.what())) throw;
    }
  }
  const Value& codes = results["codes"];
  if (!codes.is_tensor() || codes.tensor().dim() == 0 ||
      codes.tensor().size(-1) * facts_.hop < audio.size(-1))
    results = results_of(call, padded);
  results["length"] = audio.size(-1);
  return results;
}

void FittedCodec::call(MethodCall& call) {
  const bool takes_audio = !call.ports.in("audio").absent();
  std::map<std::string, Value> results = takes_audio && call.method == "forward" ? forward(call)
                                         : takes_audio && call.method == "encode"
                                             ? encode(call)
                                             : results_of(call, {});
  if (call.method == "decode") {
    for (auto& [name, result] : results) {
      if ((name != "audio" && name != "value") || result.absent()) continue;
      const Value& length = call.ports.in("length");
      result = length.absent()
                   ? as_audio(result)
                   : cut_to_length(as_audio(result), length.integer(), 0, /*ends=*/true);
    }
  }
  for (const std::string& name : call.ports.output_names()) call.ports.out(name, results[name]);
}

}  // namespace flowrun
