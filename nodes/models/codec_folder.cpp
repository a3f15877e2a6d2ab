#include "nodes/models/codec_folder.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/read/table.h"
#include "core/text.h"
#include "runtime/files.h"
#include "runtime/registry.h"
#include "runtime/safetensors.h"
#include "runtime/tensor_match.h"
#include "runtime/weight_format.h"

namespace flowrun::transformers {
namespace {

/// A new model from nothing but the folder.
std::unique_ptr<Model> model_from_folder(const std::filesystem::path& folder, at::Device device) {
  const WeightFormat& format = *foreign_format_of(folder);
  const Registry& registry = Registry::instance();
  Options options{.values = format.options(folder)};
  for (const OptionSpec& option : registry.catalog.models.at(format.model_type).options) {
    if (!options.has(option.name) && !option.optional)
      slot(options.values, option.name) = option.default_value;
  }
  auto model = registry.models.at(format.model_type)(options, Random(0));
  for (const ModelTensor& entry : model->tensors()) entry.tensor.set_data(entry.tensor.to(device));
  const Mismatch mismatch = copy_matching(format.tensors(folder), model->state());
  if (mismatch.any()) throw std::runtime_error("the export does not load again:" + mismatch.str());
  return model;
}

Value call_method(Model& model, std::string_view method, std::vector<NamedValue> inputs,
                  const std::vector<std::string>& outputs) {
  Ports ports(std::move(inputs), outputs);
  Random unused(0);
  MethodCall call{method, ports, /*training=*/false, unused};
  model.call(call);
  return ports.outputs();
}

double relative_error(const Value& actual, const Value& expected) {
  const Tensor ours = at::cat(expected.tensors(), -1);
  const Tensor error = at::cat(actual.tensors(), -1) - ours;
  return (error.abs().max() / ours.abs().max().clamp_min(1e-30)).item<double>();
}

/// The largest relative error in the latent, and in the audio that the same codes give. Codes
/// themselves may flip on a rounding error.
double largest_difference(Model& exported, Model& trained, const Tensor& audio) {
  const std::vector<std::string> encoded = {"codes", "scale", "length", "latent", "embedding"};
  const Value::List ours = call_method(trained, "encode", {{"audio", audio}}, encoded).list();
  const Value::List theirs = call_method(exported, "encode", {{"audio", audio}}, encoded).list();
  const auto decoded_by = [&](Model& model) {
    return call_method(model, "decode", {{"codes", ours[0]}, {"scale", ours[1]}}, {"audio"});
  };
  const double in_latent = relative_error(theirs[3], ours[3]);
  const double in_audio = relative_error(decoded_by(exported), decoded_by(trained));
  return std::isnan(in_audio) ? in_audio : std::max(in_latent, in_audio);
}

void check_target(const std::string& model_type, const Options& options,
                  const std::filesystem::path& folder) {
  const std::int64_t entries = options.integer("codebook_size");
  if (!std::has_single_bit(static_cast<std::uint64_t>(entries)) ||
      options.integer("channels") > 2) {
    throw InputError(
        fmt::format("transformers takes one or two channels and a codebook_size that is a power of "
                    "2, but the model has {} and {}",
                    options.integer("channels"), entries));
  }
  const WeightFormat* const found = foreign_format_of(folder);
  if ((exists(folder / config_name) || exists(folder / weights_name)) &&
      (found == nullptr || found->model_type != model_type)) {
    throw InputError(
        fmt::format("'{}' is a file, or holds another kind of model; name a new folder",
                    printable(folder.string())));
  }
}

}  // namespace

Exporter codec_exporter(const std::string& model_type, WriteFolder write,
                        void (*check)(const Options&)) {
  return {model_type,
          {weights_name, preprocessor_name, config_name},
          [=](const Options& options, const std::filesystem::path& folder) {
            if (check != nullptr) check(options);
            check_target(model_type, options, folder);
          },
          [=](Model& trained, const Options& options, const std::filesystem::path& folder,
              at::Device device) {
            write(folder, options, trained.state());
            const Tensor noise = 0.1 * Random(0).normal({1, options.integer("channels"),
                                                         options.integer("sample_rate") + 1},
                                                        device);
            return largest_difference(*model_from_folder(folder, device), trained, noise);
          }};
}

void write_codec_folder(const std::filesystem::path& folder, nlohmann::json config,
                        const ConfigKeys& keys, const Options& options, const TensorMap& tensors,
                        const nlohmann::json& preprocessor) {
  for (const auto& [theirs, ours] : keys)
    config[theirs] = nlohmann::json::parse(options.literal(ours).str());
  config["torch_dtype"] = "float32";
  nlohmann::json features = {{"feature_size", options.integer("channels")},
                             {"sampling_rate", options.integer("sample_rate")},
                             {"padding_side", "right"},
                             {"padding_value", 0.0},
                             {"return_attention_mask", true}};
  features.update(preprocessor);
  stream_to_file(folder / weights_name,
                 [&](const ByteSink& sink) { encode_safetensors(tensors, sink); });
  write_file(folder / config_name, config.dump(2) + "\n");
  write_file(folder / preprocessor_name, features.dump(2) + "\n");
}

TensorMap with_weight_norm_folded(const TensorMap& tensors) {
  TensorMap folded;
  for (const auto& [name, tensor] : tensors) {
    const std::string stem = name.substr(0, name.size() - 2);
    if (name.ends_with(".weight_v")) {
      folded[stem] = at::_weight_norm(tensor.detach(), tensors.at(stem + "_g").detach(), 0);
    } else if (!name.ends_with(".weight_g")) {
      folded[name] = tensor;
    }
  }
  return folded;
}

TensorMap tensors_in(const std::filesystem::path& folder) {
  return naming_folder(folder, [&] {
    TensorMap tensors;
    for (const std::filesystem::path& file : weight_files(folder)) {
      for (const auto& [stored, tensor] : read_safetensors(file)) {
        std::string name = stored;
        rename_weight_norm(name);
        tensors[name] = tensor;
      }
    }
    return tensors;
  });
}

}  // namespace flowrun::transformers
