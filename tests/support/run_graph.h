#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "runtime/host/settings.h"
#include "runtime/node.h"
#include "tests/support/temp_folder.h"

// Runs graphs through the real executor, inside the test's process. Besides the product's node
// types they may use these:
//   probe    records its wires in `Outcome::probed`, and calls `Trial::on_probe`
//   numbers  a source of `size` items, whose output is the item's number
//   hook     calls `Trial::on_hook` in any lane, and passes its input on
// and the model `scale`, y = w * x with w = 1 at first, whose buffer `seen` sums its training
// inputs.
namespace flowrun::test {

struct Trial {
  std::vector<std::string> overrides = {};
  std::string preset = {};
  RunSettings settings = {};  ///< One compute thread on the CPU, unless it says otherwise.
  std::function<void(Call&)> on_probe = {};
  std::function<void(Call&)> on_hook = {};
};

struct Outcome {
  int status = 0;   ///< As the flowrun program would exit.
  std::string out;  ///< Stdout.
  std::string err;  ///< Stderr, with the error if there was one.
  /// By wire name, what the probes saw at each step outside the rehearsal.
  std::map<std::string, std::vector<Value>> probed;

  /// The probed values as numbers, without the absent ones.
  [[nodiscard]] std::vector<double> numbers(const std::string& wire) const;
};

Outcome run_graph_file(const std::filesystem::path& graph, const Trial& trial);

/// Writes the graph into the folder, after a `format` line, and runs it with folder/run as `--out`.
Outcome run_graph_text(TempFolder& folder, const std::string& toml, Trial trial = {});

/// A file of the project's graphs/ folder.
std::filesystem::path shipped_graph(const std::string& name);

std::vector<nlohmann::json> read_metrics(const std::filesystem::path& run);

/// The checksum of each file of a run's latest checkpoint, from its bytes.
std::map<std::string, std::string> latest_checkpoint_files(const std::filesystem::path& run);

TensorMap latest_tensors(const std::filesystem::path& run, const std::string& file);

}  // namespace flowrun::test
