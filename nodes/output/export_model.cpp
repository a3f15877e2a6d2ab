#include <ATen/ATen.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/read/table.h"
#include "core/report.h"
#include "core/text.h"
#include "nodes/io/names.h"
#include "nodes/output/exporter.h"
#include "runtime/codec.h"
#include "runtime/files.h"
#include "runtime/node.h"
#include "runtime/pipes.h"
#include "runtime/registry.h"
#include "runtime/safetensors.h"

namespace flowrun {
namespace {

std::vector<Exporter>& exporters() {
  static std::vector<Exporter> all;
  return all;
}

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

double write_plain_export(const GraphModel& declared, const Model& model,
                          const std::filesystem::path& folder) {
  nlohmann::json config = {{"flowrun_type", declared.spec->type}};
  const Literal facts = declared.spec->facts ? declared.spec->facts(declared.options) : Literal();
  for (const Literal::Entry& fact : entries_of(&facts))
    config[fact.key] = nlohmann::json::parse(fact.value.str());
  replace_file(folder / "config.json", config.dump(2) + "\n");
  return write_weights(model, folder / "model.safetensors");
}

Exporter exporter_of(const GraphModel& declared) {
  const auto own = std::ranges::find(exporters(), declared.spec->type, &Exporter::model_type);
  if (own != exporters().end()) return *own;
  return {.files = {"model.safetensors", "config.json"},
          .write = [&declared](Model& model, const Options&, const std::filesystem::path& folder,
                               at::Device) { return write_plain_export(declared, model, folder); }};
}

class ExportModelNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "export_model",
            .help = "Writes a model as a folder, of weights or of ONNX files.",
            .outputs = replicated({{"difference", "The largest relative error that it found"}}),
            .options = {{"model", OptionKind::model, "The model to write"},
                        {"folder", OptionKind::path, "Where to write"},
                        {.name = "format",
                         .kind = OptionKind::text,
                         .help = "Weights that are read back and checked, in transformers' format "
                                 "where it has the model, or graphs for ONNX Runtime",
                         .default_value = "safetensors",
                         .choices = {"safetensors", "onnx"}},
                        {.name = "bandwidth",
                         .kind = OptionKind::number,
                         .help = "The kbps of a codec's ONNX encoder; its highest when left out",
                         .range = above(0),
                         .optional = true}},
            .placement = Placement::step,
            .effects = {Effect::writes, Effect::observes}};
  }

  explicit ExportModelNode(const NodeSetup& setup)
      : files_(&setup.files),
        reporter_(&setup.reporter),
        device_(setup.device),
        model_(&setup.graph.models[index_of(setup.graph.models, setup.options.text("model"))]),
        options_(&setup.options),
        exporter_(is_onnx() ? Exporter() : exporter_of(*model_)),
        folder_(setup.options.text("folder")) {
    if (folder_ == pipe_name)
      throw InputError("an export is a folder, which no pipe can carry; name one");
    if (lower_case(folder_.extension().string()) == ".onnx" &&
        !(is_onnx() && is_directory(folder_))) {
      throw InputError(
          fmt::format("an export is a folder of several files, so it cannot be '{}'; write "
                      "format=onnx output={}",
                      printable(folder_.filename().string()), printable(folder_.stem().string())));
    }
    if (exists(folder_) && !is_directory(folder_)) {
      throw InputError(
          fmt::format("'{}' is a file, or holds another kind of model; name a new folder",
                      printable(folder_.string())));
    }
    if (exporter_.check) exporter_.check(model_->options, folder_);
    for (const std::string& file : exporter_.files) setup.files.results().check(folder_ / file);
  }

  void run(Call& call) override {
    constexpr double tolerance = 1e-4;
    if (!call.writes()) return;
    if (is_onnx()) {
      write_onnx(call.model(model_->name));
      return;
    }
    const StagingFolder staging(folder_);
    const double difference =
        exporter_.write(call.model(model_->name), model_->options, staging.path, device_);
    if (!(difference <= tolerance)) {
      throw std::runtime_error(fmt::format(
          "the export differs from the model by {:.3g}, so it was not kept", difference));
    }
    for (const std::string& file : exporter_.files)
      files_->results().place(staging.path / file, folder_ / file);
    reporter_->say("Checked the export against the model: they compute the same.");
    files_->note_output(folder_);
    call.out("difference", difference);
  }

 private:
  [[nodiscard]] bool is_onnx() const { return options_->text("format") == "onnx"; }

  void write_onnx(Model& model) const {
    const auto graphs =
        model.onnx_files(options_->has("bandwidth") ? options_->number("bandwidth") : 0);
    for (const auto& [name, bytes] : graphs) files_->results().check(folder_ / name);
    create_directories(folder_);
    for (const auto& [name, bytes] : graphs) files_->results().write(folder_ / name, bytes);
    files_->note_output(folder_);
    const auto codec = CodecFacts::of(*model_->spec, model_->options);
    if (codec && codec->segments) {
      reporter_->say(
          fmt::format("Each call codes one segment. To get flowrun's codes, cut audio into {} "
                      "samples every {}.",
                      codec->segments->length, codec->segments->stride));
    }
  }

  RunFiles* files_;
  Reporter* reporter_;
  at::Device device_;
  const GraphModel* model_;
  const Options* options_;
  Exporter exporter_;
  std::filesystem::path folder_;
};

const Register<ExportModelNode> export_model_type;

}  // namespace

double write_weights(const Model& model, const std::filesystem::path& file) {
  TensorMap tensors = model.state();
  // A `state_dict` lists a shared tensor once for each of its places.
  for (const auto& [other, first] : model.tied_names()) tensors[other] = tensors.at(first);
  replace_file(file, encode_safetensors(tensors));
  const TensorMap stored = read_safetensors(file);
  const auto is_stored = [&](const auto& one) {
    return stored.at(one.first).equal(one.second.cpu());
  };
  return std::ranges::all_of(tensors, is_stored) ? 0 : 1;
}

RegisterExporter::RegisterExporter(Exporter (*describe)()) noexcept {
  exporters().push_back(describe());
}

}  // namespace flowrun
