#include <nlohmann/json.hpp>

#include "core/read/table.h"
#include "nodes/models/hugging_face.h"
#include "runtime/files.h"
#include "runtime/safetensors.h"
#include "runtime/weight_format.h"

// Reads the encoder from the folder of any of transformers' T5 models.
namespace flowrun::transformers {
namespace {

Literal read_t5_options(const std::filesystem::path& folder) {
  Literal options = Literal::Table{};
  // What transformers assumes of a config that leaves it out.
  slot(options, "feed_forward") = "relu";
  copy_keys(parse_config(read_file(folder / config_name)),
            {{"vocab_size", "vocabulary"},
             {"d_model", "width"},
             {"num_layers", "layers"},
             {"num_heads", "heads"},
             {"d_kv", "head_width"},
             {"d_ff", "inner_width"},
             {"feed_forward_proj", "feed_forward"},
             {"relative_attention_num_buckets", "buckets"},
             {"relative_attention_max_distance", "max_distance"},
             {"layer_norm_epsilon", "eps"}},
            options);
  return options;
}

TensorMap read_t5_tensors(const std::filesystem::path& folder) {
  TensorMap ours;
  for (const auto& file : naming_folder(folder, [&] { return weight_files(folder); })) {
    for (const auto& [name, tensor] : read_safetensors(file)) {
      if (name == "shared.weight" || name == "encoder.embed_tokens.weight") {
        ours["shared.weight"] = tensor;
      } else if (name.starts_with("encoder.")) {
        ours[name] = tensor;
      }
    }
  }
  return ours;
}

WeightFormat t5_folder_format() {
  return {"t5_encoder", [](const auto& folder) { return model_type_in(folder) == "t5"; },
          read_t5_options, read_t5_tensors};
}

const RegisterWeightFormat t5_folder(t5_folder_format);

}  // namespace
}  // namespace flowrun::transformers
