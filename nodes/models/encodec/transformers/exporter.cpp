#include "nodes/output/exporter.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "core/read/table.h"
#include "core/text.h"
#include "nodes/models/encodec/settings.h"
#include "nodes/models/encodec/transformers/folder.h"
#include "runtime/registry.h"
#include "runtime/tensor_match.h"

namespace flowrun {
namespace {

/// A new model from nothing but the folder.
std::unique_ptr<Model> model_from_folder(const std::filesystem::path& folder, at::Device device) {
  Options options{.values = transformers::read_options(folder)};
  for (const OptionSpec& option : encodec_spec().options) {
    if (!options.has(option.name) && !option.optional)
      slot(options.values, option.name) = option.default_value;
  }
  auto model = Registry::instance().models.at("encodec")(options, Random(0));
  for (const ModelTensor& entry : model->tensors()) entry.tensor.set_data(entry.tensor.to(device));
  const Mismatch mismatch = copy_matching(transformers::read_tensors(folder), model->state());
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
  const std::vector<std::string> encoded = {"codes", "scale", "length", "latent"};
  const Value::List ours = call_method(trained, "encode", {{"audio", audio}}, encoded).list();
  const Value::List theirs = call_method(exported, "encode", {{"audio", audio}}, encoded).list();
  const auto decoded_by = [&](Model& model) {
    return call_method(model, "decode", {{"codes", ours[0]}, {"scale", ours[1]}}, {"audio"});
  };
  const double in_latent = relative_error(theirs[3], ours[3]);
  const double in_audio = relative_error(decoded_by(exported), decoded_by(trained));
  return std::isnan(in_audio) ? in_audio : std::max(in_latent, in_audio);
}

void check_export(const Options& options, const std::filesystem::path& folder) {
  const EncodecSettings settings(options);
  const std::int64_t entries = settings.quantizer.codebook.size;
  if (!options.flag("quantize"))
    throw InputError("the model has no codes, and transformers' EncodecModel needs codebooks");
  if (!std::has_single_bit(static_cast<std::uint64_t>(entries)) || settings.seanet.channels > 2) {
    throw InputError(
        fmt::format("transformers takes one or two channels and a codebook_size that is a power of "
                    "2, but the model has {} and {}",
                    settings.seanet.channels, entries));
  }
  if ((exists(folder / "config.json") || exists(folder / "model.safetensors")) &&
      !transformers::is_encodec_folder(folder)) {
    throw InputError(
        fmt::format("'{}' is a file, or holds another kind of model; name a new folder",
                    printable(folder.string())));
  }
}

double write_export(Model& trained, const Options& options, const std::filesystem::path& folder,
                    at::Device device) {
  transformers::write_folder(folder, options, trained.state());
  const Tensor noise =
      0.1 * Random(0).normal({1, options.integer("channels"), options.integer("sample_rate") + 1},
                             device);
  return largest_difference(*model_from_folder(folder, device), trained, noise);
}

const RegisterExporter encodec_exporter([] {
  return Exporter{"encodec",
                  {"model.safetensors", "preprocessor_config.json", "config.json"},
                  check_export,
                  write_export};
});

}  // namespace
}  // namespace flowrun
