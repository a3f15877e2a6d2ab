#include <ATen/ATen.h>
#include <fmt/format.h>

#include <array>
#include <bit>
#include <cmath>

#include "core/read/table.h"
#include "core/report.h"
#include "core/text.h"
#include "nodes/models/encodec/codes/layout.h"
#include "nodes/models/encodec/transformers/folder.h"
#include "runtime/node.h"
#include "runtime/registry.h"
#include "runtime/tensor_match.h"

namespace flowrun {
namespace {

/// In the order in which they take their places: the last makes the folder a model.
constexpr std::array exported_files = {"model.safetensors", "preprocessor_config.json",
                                       "config.json"};

/// Holds the new files until they have been checked, and goes away whatever happens.
struct StagingFolder {
  explicit StagingFolder(const std::filesystem::path& target) : path(target / ".partial") {
    remove_all(path);
    create_directories(path);
  }
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder() {
    std::error_code ignored;
    remove_all(path, ignored);
  }

  std::filesystem::path path;
};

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

class ExportEncodecNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "export_encodec",
            .help =
                "Writes a model as a folder for transformers' EncodecModel, once it has read the "
                "files back and found them to compute the same.",
            .outputs = replicated(
                {{"difference", "The largest relative error of latent and audio that it found"}}),
            .options = {codec_option(), {"folder", OptionKind::path, "Where to write"}},
            .placement = Placement::step,
            .effects = {Effect::writes, Effect::observes}};
  }

  explicit ExportEncodecNode(const NodeSetup& setup)
      : files_(&setup.files),
        reporter_(&setup.reporter),
        device_(setup.device),
        settings_(codec_of(setup)),
        model_(setup.options.text("model")),
        options_(&setup.graph.models[index_of(setup.graph.models, model_)].options),
        folder_(setup.options.text("folder")) {
    const std::int64_t entries = settings_.quantizer.codebook.size;
    if (!std::has_single_bit(static_cast<std::uint64_t>(entries)) ||
        settings_.seanet.channels > 2) {
      throw InputError(
          fmt::format("transformers takes one or two channels and a codebook_size that is a power "
                      "of 2, but the "
                      "model has {} and {}",
                      settings_.seanet.channels, entries));
    }
    const bool holds_a_model =
        exists(folder_ / "config.json") || exists(folder_ / "model.safetensors");
    if (exists(folder_) &&
        (!is_directory(folder_) || (holds_a_model && !transformers::is_encodec_folder(folder_)))) {
      throw InputError(
          fmt::format("'{}' is a file, or holds another kind of model; name a new folder",
                      printable(folder_.string())));
    }
    for (const char* file : exported_files) setup.files.results().check(folder_ / file);
  }

  void run(Call& call) override {
    constexpr double tolerance = 1e-4;
    if (!call.writes()) return;
    Model& trained = call.model(model_);
    const StagingFolder staging(folder_);
    transformers::write_folder(staging.path, *options_, trained.state());

    const Tensor noise =
        0.1 * Random(0).normal({1, settings_.seanet.channels, settings_.sample_rate + 1});
    const double difference =
        largest_difference(*model_from_folder(staging.path, device_), trained, noise.to(device_));
    if (!(difference <= tolerance)) {
      throw std::runtime_error(fmt::format(
          "the export differs from the model by {:.3g}, so it was not kept", difference));
    }
    for (const char* file : exported_files)
      files_->results().place(staging.path / file, folder_ / file);
    reporter_->say("Checked the export against the model: they compute the same.");
    files_->note_output(folder_);
    call.out("difference", difference);
  }

 private:
  RunFiles* files_;
  Reporter* reporter_;
  at::Device device_;
  EncodecSettings settings_;
  std::string model_;
  const Options* options_;
  std::filesystem::path folder_;
};

const Register<ExportEncodecNode> export_encodec_type;

}  // namespace
}  // namespace flowrun
