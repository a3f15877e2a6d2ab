#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace flowrun {

enum class BenchmarkPart { none, data, step, both, all };

/// How to run a graph. Only the device, its modes, `threads` and `ranks` can change the numbers.
struct RunSettings {
  std::string flow;           ///< Empty: `train`, or the graph's only flow.
  std::filesystem::path out;  ///< Empty: runs/<graph>, or runs/<graph>-<preset>.
  std::string device;         ///< Empty: CUDA if there is one.
  int threads = 0;            ///< Compute threads; 0 takes LibTorch's default.
  int data_threads = 0;       ///< 0 chooses from the number of cores.
  bool serial = false;
  bool accept_changes = false;
  bool overwrite = false;  ///< Results may replace files that another command or person made.
  std::optional<std::int64_t> stop_at;
  std::filesystem::path trace;  ///< Where to write a trace; empty for none.
  BenchmarkPart benchmark = BenchmarkPart::none;
  double benchmark_seconds = 4;            ///< For each part.
  bool deterministic = false;              ///< Only GPU kernels that give the same bits each time.
  bool tf32 = true;                        ///< A GPU may round the inputs of float32 products.
  int ranks = 0;                           ///< To start on this machine; 0 starts none.
  double rank_timeout = 600;               ///< Seconds for which a rank may stall.
  std::filesystem::path from;              ///< The checkpoint that a new run branches from.
  std::vector<std::string> inspect;        ///< Nodes and layers to look at, in place of a real run.
  std::optional<std::int64_t> inspect_at;  ///< The step; without it, a rehearsal of the next.
  std::filesystem::path inspect_into;      ///< Where to save their tensors; empty for nowhere.
};

}  // namespace flowrun
