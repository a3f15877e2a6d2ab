#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "tests/support/run_graph.h"

namespace flowrun::test {

/// Runs of a one-layer model on recordings in the test's folder, which is the working directory.
/// The graph trains on `data` and evaluates `valid_data` or a split, every second step.
class AudioRun : public testing::Test {
 public:
  AudioRun();
  ~AudioRun() override;

 protected:
  /// Writes <place>/take<first>.wav and so on, each with noise of its own.
  static void record(const std::string& place, int count, int first = 0, std::uint64_t seed = 0);

  /// `more` is laid over the graph.
  Outcome train(const std::vector<std::string>& arguments, RunSettings settings = {},
                const std::string& more = "");
  static Outcome recipe(const std::string& name, const std::vector<std::string>& arguments,
                        const RunSettings& settings, const std::string& preset = "tiny");

  /// The names in a run's index, without folders, chunk numbers and extensions.
  static std::set<std::string> listed(const std::string& run, const std::string& flow);
  static std::vector<double> logged(const std::string& run, const std::string& metric);

  TempFolder folder;
  std::function<void(Call&)> on_probe;

 private:
  std::filesystem::path home_ = std::filesystem::current_path();
};

// NOLINTBEGIN(*identifier-naming): matchers are named as GoogleMock's own.
MATCHER(Succeeds, "") {
  *result_listener << arg.err;
  return arg.status == 0;
}

MATCHER_P(IsRefused, cause, "") {
  *result_listener << "status " << arg.status << ", " << arg.err;
  return arg.status == 2 && arg.err.find(cause) != std::string::npos;
}
// NOLINTEND(*identifier-naming)

}  // namespace flowrun::test
