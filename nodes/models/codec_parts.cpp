#include "nodes/models/codec_parts.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "core/diagnostic.h"

namespace flowrun {

std::vector<MethodSpec> streaming_codec_methods() {
  std::vector<MethodSpec> methods = codec_methods();
  for (MethodSpec& method : methods) method.streams = method.name != "forward";
  return methods;
}

bool check_ratios(const Options& options, const std::string& width,
                  const ReportError& report_error) {
  constexpr double max_width = 8192;
  const std::size_t ratios = options.integers("ratios").size();
  if (ratios == 0 || ratios > most_ratios) {
    report_error("ratios", fmt::format("'ratios' has {} entries", ratios),
                 fmt::format("list 1 to {} strides, such as [8, 5, 4, 2]", most_ratios));
    return false;
  }
  if (const double widest = options.number(width) * std::exp2(ratios); widest > max_width) {
    report_error(
        width,
        fmt::format("the widest layer would have {} channels; the limit is {}", widest, max_width),
        fmt::format("lower '{}', or list fewer ratios", width));
  }
  return true;
}

void check_codes(const Tensor& codes, std::int64_t codebooks, std::int64_t codebook_size) {
  if (codes.dim() != 3 || codes.numel() == 0 || codes.is_floating_point() ||
      codes.size(1) > codebooks) {
    throw InputError(fmt::format(
        "codes must be whole numbers [batch, codebooks, frames] for at most {} codebooks, but "
        "got {}; wire the codes from this model's 'encode'",
        codebooks, Value(codes).describe()));
  }
  const auto lowest = codes.min().item<std::int64_t>();
  const auto highest = codes.max().item<std::int64_t>();
  if (lowest < 0 || highest >= codebook_size) {
    throw InputError(fmt::format(
        "the codes span {} to {}, but the model's span 0 to {}; use the model that made them",
        lowest, highest, codebook_size - 1));
  }
}

Value unless_empty(const Value& value) {
  return value.is_tensor() && value.tensor().numel() == 0 ? Value() : value;
}

Tensor cut_to_length(const Tensor& audio, const Value& length, Stream* stream, std::int64_t slack) {
  if (length.absent()) return audio;
  Stream whole{.ends = true};
  Stream& place = stream != nullptr ? *stream : whole;
  Tensor& counted = place.memory["samples"];
  const std::int64_t before = counted.defined() ? counted.item<std::int64_t>() : 0;
  const std::int64_t after = before + audio.size(-1);
  counted = at::scalar_tensor(after, at::kLong);
  const std::int64_t wanted = length.integer();
  if (wanted == 0 && !place.ends) return audio;
  if (wanted < 1 || (place.ends && wanted > after + slack)) {
    throw InputError(fmt::format(
        "the length is {}, but the codes hold 1 to {} samples; wire the length from 'encode'",
        wanted, after + slack));
  }
  if (place.ends && wanted > after) return at::constant_pad_nd(audio, {0, wanted - after});
  return audio.slice(-1, 0, std::max<std::int64_t>(0, wanted - before));
}

OnnxValue onnx_audio_input(OnnxGraph& graph, std::int64_t channels) {
  return graph.input("audio", at::kFloat, {"batch", channels, "samples"});
}

OnnxValue onnx_codes_input(OnnxGraph& graph) {
  return graph.input("codes", at::kLong, {"batch", "codebooks", "frames"});
}

void onnx_audio_output(const OnnxValue& audio, std::int64_t channels) {
  audio.graph().output("audio", audio, at::kFloat, {"batch", channels, "samples"});
}

void onnx_codes_output(const OnnxValue& codes, std::int64_t codebooks) {
  codes.graph().output("codes", codes, at::kLong, {"batch", codebooks, "frames"});
}

}  // namespace flowrun
