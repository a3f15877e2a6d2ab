#include <ATen/ATen.h>
#include <c10/util/accumulate.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "nodes/models/codec_folder.h"
#include "runtime/files.h"
#include "runtime/weight_format.h"

// A folder that transformers' MimiModel saves and loads. It has weight norm folded in, and keeps a
// codebook as the sums and the usage of its entries.
namespace flowrun::transformers {
namespace {

using Json = nlohmann::json;

constexpr double least_usage = 1e-5;

const ConfigKeys config_keys = {{"sampling_rate", "sample_rate"},
                                {"audio_channels", "channels"},
                                {"upsampling_ratios", "ratios"},
                                {"num_filters", "filters"},
                                {"hidden_size", "width"},
                                {"num_hidden_layers", "layers"},
                                {"num_attention_heads", "heads"},
                                {"intermediate_size", "inner_width"},
                                {"sliding_window", "window"},
                                {"rope_theta", "rope_base"},
                                {"norm_eps", "eps"},
                                {"num_quantizers", "codebooks"},
                                {"codebook_size", "codebook_size"},
                                {"codebook_dim", "codebook_width"}};

/// The keys that have one value in every model of ours, and that no tensor's shape would give away.
Json fixed_keys() {
  return {{"hidden_act", "gelu"},
          {"pad_mode", "constant"},
          {"use_causal_conv", true},
          {"trim_right_ratio", 1.0}};
}

Literal read_options(const std::filesystem::path& folder) {
  return naming_folder(folder, [&] {
    Json config = parse_config(read_file(folder / config_name));
    const Json rope = config.value("rope_parameters", Json());
    if (rope.is_object()) config.update(rope);
    Json fixed = fixed_keys();
    fixed["rope_type"] = "default";
    for (const auto& [key, value] : fixed.items()) {
      if (config.value(key, value) != value)
        throw InputError(fmt::format("its {} is {}, and flowrun's Mimi has only {}", key,
                                     config[key].dump(), value.dump()));
    }
    Literal options = Literal::Table{
        {"weight_norm", false}, {"sample_rate", 24'000}, {"channels", 1}, {"codebooks", 32}};
    copy_keys(config, config_keys, options);
    return options;
  });
}

TensorMap read_tensors(const std::filesystem::path& folder) {
  const TensorMap theirs = tensors_in(folder);
  // In the decoder, each upsampling is followed by a residual unit and an ELU.
  std::set<std::string> upsampling;
  for (int layer = 2;
       theirs.contains(fmt::format("decoder.layers.{}.block.1.conv.bias", layer + 1)); layer += 3)
    upsampling.insert(fmt::format("decoder.layers.{}", layer));
  TensorMap ours;
  for (const auto& [stored, tensor] : theirs) {
    std::string name = stored;
    if (name.starts_with("encoder.") || name.starts_with("decoder.")) {
      const bool upsamples = upsampling.contains(name.substr(0, name.find(".conv.")));
      rename_part(name, ".layers.", ".model.");
      rename_part(name, ".conv.", upsamples ? ".convtr.convtr." : ".conv.conv.");
    }
    rename_part(name, ".codebook.initialized", "._codebook.inited");
    rename_part(name, ".codebook.cluster_usage", "._codebook.cluster_size");
    rename_part(name, ".codebook.embed_sum", "._codebook.embed_avg");
    ours[name] = tensor;
    const std::string stem = name.substr(0, name.rfind('.'));
    const auto usage = ours.find(stem + ".cluster_size");
    if (name.ends_with(".embed_avg") && usage != ours.end() &&
        usage->second.sizes() == tensor.sizes().slice(0, 1))
      ours[stem + ".embed"] =
          tensor.to(at::kFloat) / usage->second.to(at::kFloat).clamp_min(least_usage).unsqueeze(1);
  }
  return ours;
}

TensorMap their_tensors(const TensorMap& ours) {
  TensorMap theirs;
  for (const auto& [own, tensor] : with_weight_norm_folded(ours)) {
    std::string name = own;
    if (name.ends_with(".embed_avg")) continue;
    rename_part(name, ".model.", ".layers.");
    rename_part(name, ".conv.conv.", ".conv.");
    rename_part(name, ".convtr.convtr.", ".conv.");
    rename_part(name, "._codebook.inited", ".codebook.initialized");
    rename_part(name, "._codebook.cluster_size", ".codebook.cluster_usage");
    rename_part(name, "._codebook.embed", ".codebook.embed_sum");
    theirs[name] = tensor;
    if (!name.ends_with(".embed_sum")) continue;
    // Dividing by a power of two gives back the very entries, and with them the codec's identity.
    Tensor& usage = theirs.at(name.substr(0, name.rfind('.')) + ".cluster_usage");
    usage = usage.clamp_min(2 * least_usage).log2().round().exp2();
    theirs[name] = tensor * usage.unsqueeze(1);
  }
  return theirs;
}

void write_folder(const std::filesystem::path& folder, const Options& options,
                  const TensorMap& tensors) {
  const auto hop = static_cast<double>(2 * c10::multiply_integers(options.integers("ratios")));
  Json config = {{"architectures", Json::array({"MimiModel"})},
                 {"model_type", "mimi"},
                 {"frame_rate", options.number("sample_rate") / hop},
                 {"head_dim", options.integer("width") / options.integer("heads")},
                 {"num_key_value_heads", options.integer("heads")},
                 {"upsample_groups", options.integer("width")},
                 {"vector_quantization_hidden_dimension", options.integer("codebook_width")}};
  config.update(fixed_keys());
  write_codec_folder(folder, config, config_keys, options, their_tensors(tensors),
                     {{"feature_extractor_type", "EncodecFeatureExtractor"}});
}

const RegisterWeightFormat mimi_folder([] {
  return WeightFormat{"mimi", [](const auto& folder) { return model_type_in(folder) == "mimi"; },
                      read_options, read_tensors};
});
const RegisterExporter mimi_exporter([] { return codec_exporter("mimi", write_folder); });

}  // namespace
}  // namespace flowrun::transformers
