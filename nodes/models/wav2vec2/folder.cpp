#include <nlohmann/json.hpp>

#include "core/read/table.h"
#include "core/text.h"
#include "nodes/models/hugging_face.h"
#include "runtime/hub.h"
#include "runtime/safetensors.h"
#include "runtime/weight_format.h"

// Reads the folders of transformers' wav2vec 2.0 and HuBERT models, with or without a head.
namespace flowrun::transformers {
namespace {

bool is_wav2vec2_folder(const std::filesystem::path& folder) {
  const std::string type = model_type_in(folder);
  return type == "wav2vec2" || type == "hubert";
}

void refuse_unknown_parts(const nlohmann::json& config) {
  const nlohmann::json supported = {{"hidden_act", "gelu"},
                                    {"feat_extract_activation", "gelu"},
                                    {"add_adapter", false},
                                    {"adapter_attn_dim", nullptr},
                                    {"conv_pos_batch_norm", false}};
  for (const auto& entry : supported.items()) {
    if (config.value(entry.key(), entry.value()) == entry.value()) continue;
    throw InputError(fmt::format("its config has {} = {}, but flowrun supports only {}",
                                 entry.key(), in_quotes(config[entry.key()].dump()),
                                 entry.value().dump()));
  }
}

Literal read_wav2vec2_options(const std::filesystem::path& folder) {
  return naming_folder(folder, [&] {
    const nlohmann::json config = parse_config(read_file(folder / config_name));
    refuse_unknown_parts(config);
    Literal options = Literal::Table{};
    copy_keys(config,
              {{"conv_dim", "conv_widths"},
               {"conv_kernel", "conv_kernels"},
               {"conv_stride", "conv_strides"},
               {"conv_bias", "conv_bias"},
               {"feat_extract_norm", "conv_norm"},
               {"feat_proj_layer_norm", "projection_norm"},
               {"hidden_size", "width"},
               {"intermediate_size", "inner_width"},
               {"num_hidden_layers", "layers"},
               {"num_attention_heads", "heads"},
               {"num_conv_pos_embeddings", "position_kernel"},
               {"num_conv_pos_embedding_groups", "position_groups"},
               {"do_stable_layer_norm", "norm_first"},
               {"layer_norm_eps", "eps"}},
              options);
    if (const nlohmann::json preprocessor = preprocessor_in(folder); preprocessor.is_object()) {
      // What transformers assumes of a preprocessor that leaves it out.
      slot(options, "normalize") = true;
      copy_keys(preprocessor, {{"do_normalize", "normalize"}, {"sampling_rate", "sample_rate"}},
                options);
    }
    return options;
  });
}

TensorMap read_wav2vec2_tensors(const std::filesystem::path& folder) {
  TensorMap ours;
  for (const auto& file : naming_folder(folder, [&] { return weight_files(folder); })) {
    for (const auto& [theirs, tensor] : read_safetensors(file)) {
      std::string name = theirs;
      if (name.starts_with("wav2vec2.") || name.starts_with("hubert."))
        name.erase(0, name.find('.') + 1);
      rename_weight_norm(name);
      if (name.starts_with("feature_") || name.starts_with("encoder.")) ours[name] = tensor;
    }
  }
  return ours;
}

WeightFormat wav2vec2_folder_format() {
  return {"wav2vec2", is_wav2vec2_folder, read_wav2vec2_options, read_wav2vec2_tensors};
}

HubCompanion wav2vec2_preprocessor() {
  return {is_wav2vec2_folder, {preprocessor_name, processor_name}};
}

const RegisterWeightFormat wav2vec2_folder(wav2vec2_folder_format);
const RegisterHubCompanion wav2vec2_companion(wav2vec2_preprocessor);

}  // namespace
}  // namespace flowrun::transformers
