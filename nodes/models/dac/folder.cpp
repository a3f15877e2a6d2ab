#include <ATen/ATen.h>
#include <c10/util/accumulate.h>

#include <nlohmann/json.hpp>

#include "nodes/models/codec_folder.h"
#include "runtime/files.h"
#include "runtime/weight_format.h"

// A folder that transformers' DacModel saves and loads. It has weight norm folded in.
namespace flowrun::transformers {
namespace {

const ConfigKeys config_keys = {{"sampling_rate", "sample_rate"},
                                {"downsampling_ratios", "ratios"},
                                {"encoder_hidden_size", "encoder_width"},
                                {"decoder_hidden_size", "decoder_width"},
                                {"n_codebooks", "codebooks"},
                                {"codebook_size", "codebook_size"},
                                {"codebook_dim", "codebook_width"}};

Literal read_options(const std::filesystem::path& folder) {
  // What transformers assumes of a config that leaves it out.
  Literal options = Literal::Table{{"sample_rate", 16'000}, {"channels", 1}};
  copy_keys(parse_config(read_file(folder / config_name)), config_keys, options);
  return options;
}

/// With weight norm again, so that fine-tuning goes on as training went.
TensorMap read_tensors(const std::filesystem::path& folder) {
  TensorMap ours;
  for (const auto& [name, tensor] : tensors_in(folder)) {
    const bool is_filter = name.ends_with(".weight") && tensor.dim() == 3;
    if (!is_filter) {
      ours[name] = tensor;
      continue;
    }
    const Tensor length = at::norm_except_dim(tensor.to(at::kFloat), 2, 0);
    ours[name + "_g"] = length;
    // A filter of zeros has no direction, and any other will do.
    ours[name + "_v"] = tensor.masked_fill(length == 0, 1);
  }
  return ours;
}

std::int64_t encoder_end(const Options& options) {
  return options.integer("encoder_width") << options.integers("ratios").size();
}

void write_folder(const std::filesystem::path& folder, const Options& options,
                  const TensorMap& tensors) {
  write_codec_folder(folder,
                     {{"architectures", nlohmann::json::array({"DacModel"})},
                      {"model_type", "dac"},
                      {"commitment_loss_weight", options.number("commitment_weight")},
                      {"codebook_loss_weight", options.number("codebook_weight")}},
                     config_keys, options, with_weight_norm_folded(tensors),
                     {{"feature_extractor_type", "DacFeatureExtractor"},
                      {"hop_length", c10::multiply_integers(options.integers("ratios"))}});
}

void check_shape(const Options& options) {
  if (options.integer("channels") > 1 ||
      (options.has("latent") && options.integer("latent") != encoder_end(options))) {
    throw InputError(
        "transformers' DacModel has one channel, and a latent as wide as the encoder's last layer; "
        "format=onnx takes this model");
  }
}

const RegisterWeightFormat dac_folder([] {
  return WeightFormat{"dac", [](const auto& folder) { return model_type_in(folder) == "dac"; },
                      read_options, read_tensors};
});
const RegisterExporter dac_exporter([] {
  return codec_exporter("dac", write_folder, check_shape);
});

}  // namespace
}  // namespace flowrun::transformers
