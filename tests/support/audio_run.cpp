#include "tests/support/audio_run.h"

#include <fmt/format.h>

#include <sstream>

#include "nodes/io/recording.h"
#include "runtime/files.h"
#include "tests/support/audio_files.h"

namespace flowrun::test {
namespace {

constexpr const char* audio_run_graph = R"toml(format = 1
[params]
data       = { type = "path", default = "takes" }
valid_data = { type = "path", optional = true }
steps      = 6
batch      = 2

[model.net]
type   = "layers"
layers = [{ type = "conv1d", in = 1, out = 1, kernel = 1 }]

[optimizer.main]
type   = "adam"
models = ["net"]
lr     = 0.01

[flow.train]
steps = "${steps}"

[train]
files    = { type = "files", path = "${data}", split = "${where(valid_data, 'all', 'train')}" }
load     = { type = "load_audio", in = "files" }
data     = { type = "batch", in = { audio = "load", name = "files.name" }, size = "${batch}" }
fake     = { type = "forward", model = "net", in = "data.audio" }
backward = { type = "backward", in = "mean((fake - data.audio) ** 2)", optimizer = "main" }
update   = { type = "update", in = "backward" }
seen     = { type = "probe", in = { name = "data.name", epoch = "epoch" } }
log      = { type = "log", in.loss = "backward.loss", every = 1 }
score    = { type = "eval", flow = "valid", every = 2 }
save     = { type = "checkpoint", every = 100, in.lowest = "score.loss" }

[flow.valid]
outputs = "means"

[valid]
files = { type = "files", path = "${valid_data or data}", split = "${where(valid_data, 'all', 'valid')}", shuffle = false }
load  = { type = "load_audio", in = "files" }
data  = { type = "batch", in.audio = "load", size = 1 }
fake  = { type = "forward", model = "net", in = "data.audio" }
means = { type = "mean", in.loss = "mean((fake - data.audio) ** 2)" }
)toml";

}  // namespace

AudioRun::AudioRun() { std::filesystem::current_path(folder.path()); }

AudioRun::~AudioRun() { std::filesystem::current_path(home_); }

void AudioRun::record(const std::string& place, int count, int first, std::uint64_t seed) {
  for (int i = first; i < first + count; ++i) {
    write_sound(fmt::format("{}/take{}.wav", place, i), 0.1 * Random(seed).at(i).normal({1, 2400}),
                8000, SF_FORMAT_WAV | SF_FORMAT_PCM_16);
  }
}

Outcome AudioRun::train(const std::vector<std::string>& arguments, RunSettings settings,
                        const std::string& more) {
  if (settings.out.empty()) settings.out = "run";
  folder.write("base.toml", audio_run_graph);
  return run_graph_file(folder.write("graph.toml", "format = 1\nextends = 'base.toml'\n" + more),
                        {.overrides = arguments, .settings = settings, .on_probe = on_probe});
}

Outcome AudioRun::recipe(const std::string& name, const std::vector<std::string>& arguments,
                         const RunSettings& settings, const std::string& preset) {
  return run_graph_file(shipped_graph(name + ".toml"), {arguments, preset, settings});
}

std::set<std::string> AudioRun::listed(const std::string& run, const std::string& flow) {
  std::set<std::string> names;
  std::istringstream lines(read_file(fmt::format("{}/index/{}.tsv", run, flow)));
  for (std::string line; std::getline(lines, line);) {
    const std::string name = line.substr(0, line.find('\t'));
    names.emplace(recording_of(name.substr(name.rfind('/') + 1)));
  }
  return names;
}

std::vector<double> AudioRun::logged(const std::string& run, const std::string& metric) {
  std::vector<double> values;
  for (const nlohmann::json& line : read_metrics(run)) {
    if (line.contains(metric)) values.push_back(line[metric]);
  }
  return values;
}

}  // namespace flowrun::test
