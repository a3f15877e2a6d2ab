#include "tests/core/graph_test.h"

#include <algorithm>

#include "core/report.h"
#include "tests/core/catalog.h"

namespace flowrun::test {

std::filesystem::path GraphTest::gan_file() { return FLOWRUN_SOURCE_DIR "/tests/core/gan.toml"; }

Texts GraphTest::load_request(const LoadRequest& request) {
  loaded = load_graph(request, small_catalog());
  Texts printed;
  for (const Diagnostic& diagnostic : loaded.diagnostics) printed.push_back(diagnostic.str());
  return printed;
}

Texts GraphTest::load(const std::string& text, const Texts& overrides, const std::string& preset) {
  return load_request(
      {folder.write("graph.toml", "format = 1\n" + text), overrides, preset, "train"});
}

Texts GraphTest::extend(const std::string& text, const Texts& overrides,
                        const std::string& preset) {
  return load("extends = " + Literal(gan_file().string()).str() + "\n" + text, overrides, preset);
}

Texts GraphTest::gan(const Texts& overrides, const std::string& preset) {
  return load_request({gan_file(), overrides, preset, "train"});
}

const GraphNode& GraphTest::node(const std::string& name) const {
  return train().nodes.at(index_of(train().nodes, name));
}

std::string GraphTest::param(const std::string& name) const {
  return graph().params.at(index_of(graph().params, name)).value.str();
}

const Setting& GraphTest::setting(const std::string& key) const {
  const std::vector<Setting>& settings = graph().settings;
  return settings.at(std::ranges::find(settings, key, &Setting::key) - settings.begin());
}

Texts GraphTest::names(const std::vector<int>& nodes) const {
  Texts result;
  for (const int index : nodes) result.push_back(train().nodes.at(index).name);
  return result;
}

Texts GraphTest::all_settings() const {
  Texts lines;
  for (const Setting& one : graph().settings) lines.push_back(one.key + " = " + one.value);
  return lines;
}

std::string logging(const std::string& expression) {
  return "\n[flow.train]\n[train.log]\ntype = 'log'\nin = " + Literal(expression).str() + "\n";
}

}  // namespace flowrun::test
