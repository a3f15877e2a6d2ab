#include <nlohmann/json.hpp>

#include "nodes/models/codec_folder.h"
#include "runtime/files.h"
#include "runtime/weight_format.h"

// The folder that tools/convert_vocos.py writes, and that an export gives: the options as JSON, and
// the tensors under the names of the `vocos` package.
namespace flowrun::transformers {
namespace {

Literal read_options(const std::filesystem::path& folder) {
  ConfigKeys keys;
  for (const char* key :
       {"sample_rate", "feature_size", "width", "inner_width", "blocks", "n_fft", "hop", "padding"})
    keys.emplace_back(key, key);
  Literal options = Literal::Table{};
  copy_keys(parse_config(read_file(folder / config_name)), keys, options);
  return options;
}

double write_folder(Model& model, const Options& options, const std::filesystem::path& folder,
                    at::Device /*device*/) {
  nlohmann::json config = {{"model_type", "vocos"}};
  for (const Literal::Entry& option : options.values.as<Literal::Table>())
    config[option.key] = nlohmann::json::parse(option.value.str());
  write_file(folder / config_name, config.dump(2) + "\n");
  return write_weights(model, folder / weights_name);
}

const RegisterWeightFormat vocos_folder([] {
  return WeightFormat{"vocos", [](const auto& folder) { return model_type_in(folder) == "vocos"; },
                      read_options, tensors_in};
});
const RegisterExporter vocos_exporter([] {
  return Exporter{"vocos", {weights_name, config_name}, {}, write_folder};
});

}  // namespace
}  // namespace flowrun::transformers
