#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace flowrun {

enum class BenchmarkPart { none, data, step, both, all };

/// How to run a graph. Only `device` and `threads` can change the numbers.
struct RunSettings {
  std::string flow;           ///< Empty: `train`, or the graph's only flow.
  std::filesystem::path out;  ///< Empty: runs/<graph>, or runs/<graph>-<preset>.
  std::string device;         ///< Empty: CUDA if there is one.
  int threads = 0;            ///< Compute threads; 0 takes LibTorch's default.
  int data_threads = 0;       ///< 0 chooses from the number of cores.
  bool serial = false;
  bool accept_changes = false;
  std::optional<std::int64_t> stop_at;
  std::filesystem::path trace;  ///< Where to write a trace; empty for none.
  BenchmarkPart benchmark = BenchmarkPart::none;
  double benchmark_seconds = 4;  ///< For each part.
};

}  // namespace flowrun
