#include "tests/support/run_graph.h"

#include <ATen/ATen.h>

#include <iostream>
#include <sstream>

#include "core/load.h"
#include "runtime/errors.h"
#include "runtime/exec/frame.h"
#include "runtime/exec/session.h"
#include "runtime/files.h"
#include "runtime/registry.h"
#include "runtime/run/open_run.h"
#include "runtime/run/run.h"
#include "runtime/safetensors.h"
#include "runtime/store/checkpoint.h"
#include "tests/support/device.h"

namespace flowrun::test {
namespace {

const Trial* current_trial = nullptr;
Outcome* current_outcome = nullptr;

class Probe : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "probe",
            .help = "For tests.",
            .any_inputs = PortSpec{.optional = true, .gradient = Gradient::stops},
            .placement = Placement::step,
            .effects = {Effect::mutates, Effect::observes}};
  }

  void run(Call& call) override {
    if (frame_of(call).session().rehearsing()) return;
    for (const auto& [name, value] : call.inputs()) {
      current_outcome->probed[name].push_back(
          value.map([](const Tensor& t) { return t.detach().cpu(); }));
    }
    if (current_trial->on_probe) current_trial->on_probe(call);
  }
};

class Hook : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "hook",
            .help = "For tests.",
            .inputs = {{"value", "Anything."}},
            .outputs = per_item({{"value", "The same."}}),
            .effects = {Effect::mutates}};
  }

  void run(Call& call) override {
    call.out("value", call.in("value"));
    if (current_trial->on_hook) current_trial->on_hook(call);
  }
};

class Numbers : public Source {
 public:
  static NodeSpec spec() {
    return {.type = "numbers",
            .help = "For tests.",
            .outputs = per_item({{"value", "The item's number, as a tensor [1]."}}),
            .options = {{"size", OptionKind::integer, "Items."},
                        {"max_bad_share", OptionKind::number, "As for files.", 0.25}},
            .role = Role::source};
  }

  explicit Numbers(const NodeSetup& setup) : options_(&setup.options) {}

  void run(Call& call) override {
    Item& item = call.item();
    const std::int64_t number =
        item.attempt > 0 || item.slot >= size() ? call.random().below(size()) : item.slot;
    item.source = "item" + std::to_string(number);
    call.out("value", at::full({1}, static_cast<double>(number)));
  }

  [[nodiscard]] std::int64_t size() const override { return options_->integer("size"); }
  [[nodiscard]] double bad_share_limit() const override {
    return options_->number("max_bad_share");
  }
  void list(const std::function<void(std::string_view, std::string_view)>& visit) const override {
    for (std::int64_t number = 0; number < size(); ++number)
      visit("item" + std::to_string(number), "");
  }

 private:
  const Options* options_;
};

class ScaleModel : public Model {
 public:
  static ModelSpec spec() {
    return {
        .type = "scale",
        .help = "For tests.",
        .options = {{"width", OptionKind::integer, "Elements of w.", 1}},
        .methods = {{"forward", "y = w * x", {{"x", "Anything."}}, per_item({{"y", "Scaled."}})}}};
  }

  ScaleModel(const Options& options, const Random& random) {
    const Scope scope(*this, random);
    weight_ = scope.parameter("w", at::ones({options.integer("width")}));
    seen_ = scope.buffer("seen", at::zeros({}));
    lasting_ = scope.buffer("lasting", at::zeros({}), ModelTensor::Role::lasting_buffer);
  }

  void call(MethodCall& call) override {
    const Tensor x = call.ports.in("x").tensor();
    if (call.training) {
      seen_.add_(x.detach().sum());
      lasting_.add_(x.detach().sum());
    }
    call.ports.out("y", weight_ * x);
  }

 private:
  Tensor weight_;
  Tensor seen_;
  Tensor lasting_;
};

const Register<Probe> probe_type;
const Register<Hook> hook_type;
const Register<Numbers> numbers_type;
const Register<ScaleModel> scale_type;

class CapturedStream {
 public:
  CapturedStream(std::ostream& stream, std::string& text)
      : stream_(&stream), text_(&text), before_(stream.rdbuf(buffer_.rdbuf())) {}
  CapturedStream(const CapturedStream&) = delete;
  CapturedStream& operator=(const CapturedStream&) = delete;
  ~CapturedStream() {
    stream_->rdbuf(before_);
    *text_ = buffer_.str();
  }

 private:
  std::ostringstream buffer_;
  std::ostream* stream_;
  std::string* text_;
  std::streambuf* before_;
};

int load_and_run(const std::filesystem::path& graph, const Trial& trial) {
  RunSettings settings = trial.settings;
  if (settings.threads == 0) settings.threads = 1;
  if (settings.device.empty()) settings.device = test_device().str();
  settings.tf32 = false;
  try {
    const LoadResult loaded = open_run({.file = graph,
                                        .overrides = trial.overrides,
                                        .preset = trial.preset,
                                        .flow = settings.flow,
                                        .accept_changes = settings.accept_changes},
                                       settings);
    for (const Diagnostic& diagnostic : loaded.diagnostics) std::cerr << diagnostic.str() << '\n';
    return loaded.ok() ? run_graph(loaded.graph, settings) : 2;
  } catch (const std::exception& error) {
    std::cerr << "error: " << plain_message(error) << '\n';
    return exit_status_of(error);
  }
}

}  // namespace

std::vector<double> Outcome::numbers(const std::string& wire) const {
  std::vector<double> result;
  if (!probed.contains(wire)) return result;
  for (const Value& value : probed.at(wire)) {
    if (!value.absent()) result.push_back(value.number());
  }
  return result;
}

Outcome run_graph_file(const std::filesystem::path& graph, const Trial& trial) {
  Outcome outcome;
  current_trial = &trial;
  current_outcome = &outcome;
  {
    const CapturedStream out(std::cout, outcome.out);
    const CapturedStream err(std::cerr, outcome.err);
    outcome.status = load_and_run(graph, trial);
  }
  current_trial = nullptr;
  current_outcome = nullptr;
  return outcome;
}

Outcome run_graph_text(TempFolder& folder, const std::string& toml, Trial trial) {
  if (trial.settings.out.empty()) trial.settings.out = folder / "run";
  return run_graph_file(folder.write("graph.toml", "format = 1\n" + toml), trial);
}

std::filesystem::path shipped_graph(const std::string& name) {
  return std::filesystem::path(FLOWRUN_SOURCE_DIR) / "graphs" / name;
}

std::vector<nlohmann::json> read_metrics(const std::filesystem::path& run) {
  std::istringstream text(read_file(run / "metrics.jsonl"));
  std::vector<nlohmann::json> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(nlohmann::json::parse(line));
  return lines;
}

std::map<std::string, std::string> latest_checkpoint_files(const std::filesystem::path& run) {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(run / "checkpoints/latest")) {
    files[entry.path().filename()] = checksum_of(read_file(entry.path()));
  }
  return files;
}

TensorMap latest_tensors(const std::filesystem::path& run, const std::string& file) {
  return read_safetensors(run / "checkpoints/latest" / (file + ".safetensors"));
}

}  // namespace flowrun::test
