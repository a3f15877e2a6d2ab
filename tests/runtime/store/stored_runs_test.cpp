#include <fmt/format.h>
#include <gmock/gmock.h>

#include "runtime/store/checkpoint.h"
#include "tests/support/run_graph.h"
#include "tests/support/vectors.h"

namespace flowrun::test {
namespace {

TEST(StoredRuns, OfEveryFormatResumeAndEndWhereAnUnbrokenRunDoes) {
  const std::filesystem::path stored = FLOWRUN_SOURCE_DIR "/tests/data/checkpoints";
  const TempFolder folder;
  ASSERT_EQ(
      run_graph_file(stored / "graph.toml", {.settings = {.out = folder / "unbroken"}}).status, 0);
  const Checkpoint unbroken = read_checkpoint(folder / "unbroken/checkpoints/latest");

  for (int format = 1; format <= checkpoint_format; ++format) {
    const std::string name = fmt::format("format-{}", format);
    using enum std::filesystem::copy_options;
    std::filesystem::copy(stored / name, folder / name, recursive | copy_symlinks);
    const Outcome outcome =
        run_graph_file(stored / "graph.toml", {.settings = {.out = folder / name}});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, testing::HasSubstr("from step 5"));

    // The stored steps were taken on another processor, so the numbers agree only up to rounding.
    const Checkpoint resumed = read_checkpoint(folder / name / "checkpoints/latest");
    EXPECT_EQ(resumed.step, 8);
    for (const auto& [file, tensors] : unbroken.files) {
      EXPECT_MATCHES(resumed.files.at(file), tensors, 1e-2) << name << " " << file;
    }
  }
}

}  // namespace
}  // namespace flowrun::test
