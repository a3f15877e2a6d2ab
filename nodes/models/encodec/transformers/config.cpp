#include "nodes/models/encodec/transformers/config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/read/table.h"
#include "nodes/models/encodec/settings.h"
#include "nodes/models/hugging_face.h"

namespace flowrun::transformers {
namespace {

using Json = nlohmann::json;

/// Theirs, and ours. A key that a file leaves out has our default, which is theirs too.
const ConfigKeys plain_keys = {{"sampling_rate", "sample_rate"},
                               {"audio_channels", "channels"},
                               {"target_bandwidths", "bandwidths"},
                               {"normalize", "normalize"},
                               {"chunk_length_s", "segment"},
                               {"overlap", "overlap"},
                               {"hidden_size", "latent"},
                               {"num_filters", "filters"},
                               {"num_residual_layers", "residual_layers"},
                               {"upsampling_ratios", "ratios"},
                               {"codebook_size", "codebook_size"},
                               {"norm_type", "norm"},
                               {"use_causal_conv", "causal"},
                               {"kernel_size", "kernel_size"},
                               {"last_kernel_size", "last_kernel_size"},
                               {"residual_kernel_size", "residual_kernel_size"},
                               {"dilation_growth_rate", "dilation_growth"},
                               {"compress", "compress"},
                               {"num_lstm_layers", "lstm_layers"},
                               {"pad_mode", "padding"},
                               {"trim_right_ratio", "trim_right"},
                               {"use_conv_shortcut", "conv_shortcut"}};

Json as_json(const Literal& value) { return Json::parse(value.str()); }

/// As transformers counts them.
std::int64_t their_codebooks(const EncodecSettings& settings, double kbps) {
  const double bits = std::ceil(std::log2(settings.quantizer.codebook.size));
  const double per_codebook = bits * static_cast<double>(settings.frame_rate());
  const double total = 1000 * kbps;
  return std::llround((total - std::fmod(total, per_codebook)) / per_codebook);
}

}  // namespace

bool is_encodec_config(const std::string& json) {
  const Json config = parse_config(json);
  return !config.is_object() || config.value("model_type", Json()) == "encodec";
}

Literal read_config(const std::string& json) {
  const Json config = parse_config(json);
  if (!config.is_object()) throw InputError("its config.json is no JSON object");
  Literal options = Literal::Table{{"normalize", false}, {"networks", "seanet"}};
  copy_keys(config, plain_keys, options);
  if (config.value("pad_mode", Json()) == "constant") slot(options, "padding") = "zeros";
  if (options.find("segment") != nullptr && options.find("overlap") == nullptr)
    slot(options, "overlap") = 0.0;
  return options;
}

std::string write_config(const Options& options) {
  const EncodecSettings settings(options);
  Json config = {{"architectures", Json::array({"EncodecModel"})},
                 {"model_type", "encodec"},
                 {"torch_dtype", "float32"},
                 {"codebook_dim", settings.seanet.latent}};
  for (const auto& [theirs, ours] : plain_keys)
    config[theirs] = options.has(ours) ? as_json(options.literal(ours)) : Json();
  if (!settings.segments) config["overlap"] = nullptr;
  if (options.text("padding") == "zeros") config["pad_mode"] = "constant";
  if (options.text("norm") == "none") config["norm_type"] = "weight_norm";
  config["num_lstm_layers"] = std::max<std::int64_t>(1, settings.seanet.lstm_layers);

  // They take the number of codebooks from the last bandwidth, and round differently.
  const std::int64_t codebooks = settings.quantizer.codebooks;
  if (their_codebooks(settings, settings.bandwidths.back()) != codebooks) {
    const double bits = std::ceil(std::log2(settings.quantizer.codebook.size));
    const double kbps =
        ((bits * static_cast<double>(settings.frame_rate() * codebooks)) + 1) / 1000;
    std::vector<double> bandwidths = settings.bandwidths;
    std::erase_if(bandwidths, [&](double listed) { return listed >= kbps; });
    bandwidths.push_back(kbps);
    config["target_bandwidths"] = bandwidths;
  }
  return config.dump(2) + "\n";
}

std::string write_preprocessor_config(const Options& options) {
  const Json model = Json::parse(write_config(options));
  const Json config = {{"feature_extractor_type", "EncodecFeatureExtractor"},
                       {"feature_size", model["audio_channels"]},
                       {"sampling_rate", model["sampling_rate"]},
                       {"chunk_length_s", model["chunk_length_s"]},
                       {"overlap", model["overlap"]},
                       {"padding_side", "right"},
                       {"padding_value", 0.0},
                       {"return_attention_mask", true}};
  return config.dump(2) + "\n";
}

}  // namespace flowrun::transformers
